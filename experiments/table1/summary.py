"""The finished jobs as a table and a figure, beside the published values."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from experiments.report import markdown
from experiments.table1.variants import MODELS, SYSTEMS

Scores = Mapping[str, Sequence[Mapping[str, float]]]

# From the paper's Table 1: validation MSE and its deviation, and the norm or determinant.
PUBLISHED = {
    "sphere_regular": (0.0063, 0.0039, 1.0018),
    "sphere_projected": (0.0062, 0.0027, 1.0),
    "sphere_projected_no_int": (0.0078, 0.0046, 1.0),
    "sphere_exponential": (0.0136, 0.0377, 1.0),
    "sphere_exponential_no_int": (0.0106, 0.0200, 1.0),
    "sphere_flow": (0.0139, 0.0045, 1.0023),
    "sphere_flow_no_int": (0.0059, 0.0027, 1.0032),
    "sphere_probabilistic_unknown": (0.0172, 0.0124, 1.0),
    "sphere_probabilistic_known": (0.0766, 0.0560, 1.0),
    "so3_regular": (0.1060, 0.0041, 0.5710),
    "so3_projected": (0.4233, 0.0722, 1.0),
    "so3_projected_no_int": (0.2211, 0.0154, 1.0),
    "so3_exponential": (0.2090, 0.0137, 1.0),
    "so3_exponential_no_int": (0.2098, 0.0125, 1.0),
    "so3_flow": (0.3102, 0.0170, 0.9683),
    "so3_flow_no_int": (0.3103, 0.0176, 0.9684),
    "so3_probabilistic_unknown": (0.2451, 0.0093, 1.0),
    "so3_probabilistic_known": (0.2906, 0.0099, 1.0),
}


def metrics(scores: Scores) -> dict[str, float]:
    """Means and deviations over the data sets."""
    flat: dict[str, float] = {}
    for name, runs in scores.items():
        flat[f"{name}/data_sets"] = len(runs)
        for key in runs[0]:
            values = [run[key] for run in runs]
            flat[f"{name}/{key}"] = float(np.mean(values))
            flat[f"{name}/{key}_std"] = float(np.std(values))
    return flat


def table(scores: Scores) -> str:
    flat = metrics(scores)
    cells: dict[str, str] = {}
    for name, runs in scores.items():
        size = "norm" if "norm" in runs[0] else "det"
        ours, theirs = f"{name}/mse", PUBLISHED.get(name)
        row = {
            "MSE": f"{flat[ours]:.3g} ± {flat[f'{ours}_std']:.2g}",
            "published MSE": f"{theirs[0]:.4f} ± {theirs[1]:.4f}" if theirs else "",
            "norm or det": f"{flat[f'{name}/{size}']:.4f} ± {flat[f'{name}/{size}_std']:.4f}",
            "published": f"{theirs[2]:.4f}" if theirs else "",
            "test MSE": f"{flat[f'{name}/test_mse']:.3g}",
            "sets": str(len(runs)),
        }
        cells |= {f"{name}/{column}": text for column, text in row.items()}
    return markdown(cells)


def takeaways(scores: Scores) -> str:
    """Each of the paper's three claims, with a rule that is met or not. "Level" is within 10%."""
    if not set(PUBLISHED) <= set(scores):
        return "The takeaways need all 18 variants."
    flat = metrics(scores)

    def best(system: str, but: str, exact: bool = True) -> float:
        inexact = ("regular", "flow") if exact else ()
        return min(flat[f"{system}_{m}/mse"] for m in MODELS if not m.startswith((but, *inexact)))

    def verdict(name: str, rival: float) -> str:
        ratio = flat[f"{name}/mse"] / rival
        return f"{'borne out' if ratio <= 1.1 else 'not borne out'} ({name}: {ratio:.2f}×)"

    inside = (verdict(f"{s}_projected", best(s, "projected")) for s in SYSTEMS)
    exponential = min(("so3_exponential", "so3_exponential_no_int"), key=lambda n: flat[f"{n}/mse"])
    off = [flat[f"{system}_flow_no_int/off_by"] for system in SYSTEMS]
    return "\n".join(
        [
            "Takeaways. Level means an MSE within 1.1× of the rivals' best.",
            f"1. Projecting inside is level with other feasible models: {'; '.join(inside)}.",
            "2. Exponential layers are level with other feasible models on SO(3): "
            f"{verdict(exponential, best('so3', 'exponential'))}.",
            "3. A learned projection is level with all others on the sphere: "
            f"{verdict('sphere_flow_no_int', best('sphere', 'flow', exact=False))}; "
            f"and is less feasible on SO(3): {'borne out' if off[1] > off[0] else 'not borne out'} "
            f"(the determinant is off by {off[1]:.2g}, the norm by {off[0]:.2g}).",
        ]
    )


def figure(scores: Scores) -> Figure:
    result = Figure(figsize=(11, 4.2), dpi=90, layout="constrained")
    rows = (*MODELS, "default")
    for axes, system in zip(result.subplots(1, 2, sharey=True), SYSTEMS):
        for k, model in enumerate(rows):
            values = [run["mse"] for run in scores.get(f"{system}_{model}", ())]
            axes.plot(values, [k] * len(values), ".", c="C0", alpha=0.4)
            axes.plot(np.mean(values or np.nan), k, "|", c="k", ms=16)
            axes.plot(PUBLISHED.get(f"{system}_{model}", [np.nan])[0], k, "x", c="C3", ms=8)
        axes.set(xscale="log", xlabel="validation MSE", title=system, ylim=(len(rows) - 0.5, -0.5))
        axes.tick_params(which="minor", labelbottom=False)
        axes.set_yticks(range(len(rows)), [row.replace("_", " ") for row in rows])
    labels = "one data set", "mean", "published (other data)"
    result.legend(axes.lines[:3], labels, loc="outside lower center", ncols=3)
    return result
