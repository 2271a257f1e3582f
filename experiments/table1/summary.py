"""The finished jobs as a table and a figure, beside the published values."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from experiments.report import markdown
from experiments.table1.variants import EVERY_BLOCK, MODELS, SYSTEMS, UNGUIDED_MODELS

# By variant, then by data set.
Scores = Mapping[str, Mapping[int, Mapping[str, float]]]
# A row is feasible if the norm or the determinant is off by no more than this, on average.
TOLERANCES = {"sphere": 0.002, "so3": 0.01}
# Errors within this factor of each other are level.
LEVEL = 1.1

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


def _published(name: str) -> tuple[float, float, float] | None:
    """The paper's flow rows stand beside ours, with the guide or without."""
    return PUBLISHED.get(name.replace("_unguided", ""))


def metrics(scores: Scores) -> dict[str, float]:
    """Means and deviations over the data sets."""
    flat: dict[str, float] = {}
    for name, runs in scores.items():
        flat[f"{name}/data_sets"] = len(runs)
        for key in next(iter(runs.values())):
            values = [run[key] for run in runs.values()]
            flat[f"{name}/{key}"] = float(np.mean(values))
            flat[f"{name}/{key}_std"] = float(np.std(values, ddof=int(len(values) > 1)))
        flat[f"{name}/feasible"] = flat[f"{name}/off_by"] <= TOLERANCES[name.split("_")[0]]
    return flat


def _spread(flat: Mapping[str, float], name: str, key: str, form: str) -> str:
    deviation = f" ± {flat[f'{name}/{key}_std']:.2g}" if flat[f"{name}/data_sets"] > 1 else ""
    return f"{flat[f'{name}/{key}']:{form}}{deviation}"


def table(scores: Scores) -> str:
    flat = metrics(scores)
    cells: dict[str, str] = {}
    for name, runs in scores.items():
        size = "norm" if f"{name}/norm" in flat else "det"
        theirs = _published(name)
        row = {
            "MSE": _spread(flat, name, "mse", ".3g"),
            "published MSE": f"{theirs[0]:.4f} ± {theirs[1]:.4f}" if theirs else "",
            "norm or det": _spread(flat, name, size, ".4f"),
            "published norm or det": f"{theirs[2]:.4f}" if theirs else "",
            "feasible": "yes" if flat[f"{name}/feasible"] else "no",
            "test MSE": f"{flat[f'{name}/test_mse']:.3g}",
            "steps": f"{flat[f'{name}/steps']:.0f}",
            "seconds": f"{flat[f'{name}/seconds']:.0f}",
            "sets": str(len(runs)),
        }
        cells |= {f"{name}/{column}": text for column, text in row.items()}
    return markdown(cells)


def _verdict(scores: Scores, system: str, family: tuple[str, ...]) -> str:
    """The family's best feasible row against the other feasible rows, on shared data sets."""
    names = [f"{system}_{model}" for model in {*MODELS, *family} if f"{system}_{model}" in scores]
    shared = set.intersection(*(set(scores[name]) for name in names)) if names else set()
    kin = {name for name in names if name.removeprefix(f"{system}_") in family}
    if not shared or not kin:
        return f"{system}: not run"
    flat = metrics({name: {k: scores[name][k] for k in shared} for name in names})
    errors = {name: flat[f"{name}/test_mse"] for name in names if flat[f"{name}/feasible"]}
    own = [errors[name] for name in errors if name in kin]
    rivals = [errors[name] for name in errors if name not in kin]
    if not own:
        return f"{system}: no, as it is not feasible"
    if not rivals:
        return f"{system}: no feasible rival has run"
    ratio = min(own) / min(rivals)
    answer = "yes" if ratio <= LEVEL else "no"
    return f"{system}: {answer} ({ratio:.2f}×, of {len(names)} models on {len(shared)} data sets)"


def _inside(scores: Scores, name: str) -> str:
    """A constraint after every block against one at the output, on shared data sets."""
    inside, output = scores.get(name, {}), scores.get(f"{name}_no_int", {})
    ratios = [inside[k]["test_mse"] / output[k]["test_mse"] for k in inside if k in output]
    if not ratios:
        return "not run"
    ratio = np.exp(np.log(ratios).mean())
    answer = "helps" if ratio < 1 / LEVEL else "hurts" if ratio > LEVEL else "level"
    return f"{answer} ({ratio:.2f}×, lower on {sum(r < 1 for r in ratios)} of {len(ratios)})"


def takeaways(scores: Scores) -> str:
    """Each of the paper's claims, by a rule that is met or not."""
    claims = {
        "Projecting after every block is level": (SYSTEMS, ("projected",)),
        "Exponential layers are level": (("so3",), ("exponential", "exponential_no_int")),
        "A learned projection is level, by Algorithm 2": (SYSTEMS, UNGUIDED_MODELS),
        "A learned projection is level, with our guide": (SYSTEMS, ("flow", "flow_no_int")),
    }
    lines = [
        f"{k}. {claim}. {'; '.join(_verdict(scores, system, family) for system in systems)}."
        for k, (claim, (systems, family)) in enumerate(claims.items(), 1)
    ]
    rule = f"Level means feasible, and within {LEVEL}× of the test MSE of the best other such row."
    claim = (
        "A constraint after every block helps only where it is exact, as the first two are. "
        "Its test MSE over that of one at the output, as a geometric mean over the data sets:"
    )
    cells = {f"{m}/{s}": _inside(scores, f"{s}_{m}") for m in EVERY_BLOCK for s in SYSTEMS}
    return "\n".join([f"Takeaways. {rule}", *lines, "", claim, "", markdown(cells)])


def figure(scores: Scores) -> Figure:
    result = Figure(figsize=(11, 4.2), dpi=90, layout="constrained")
    rows = (*MODELS[:7], *UNGUIDED_MODELS, *MODELS[7:], "default_equal", "default")
    for axes, system in zip(result.subplots(1, 2, sharey=True), SYSTEMS):
        for k, model in enumerate(rows):
            values = [run["mse"] for run in scores.get(f"{system}_{model}", {}).values()]
            axes.plot(values, [k] * len(values), ".", c="C0", alpha=0.4)
            axes.plot(np.mean(values or np.nan), k, "|", c="k", ms=16)
            axes.plot((_published(f"{system}_{model}") or [np.nan])[0], k, "x", c="C3", ms=8)
        axes.set(xscale="log", xlabel="validation MSE", title=system, ylim=(len(rows) - 0.5, -0.5))
        axes.tick_params(which="minor", labelbottom=False)
        axes.set_yticks(range(len(rows)), [row.replace("_", " ") for row in rows])
    labels = "one data set", "mean", "published (other data)"
    result.legend(axes.lines[:3], labels, loc="outside lower center", ncols=3)
    return result
