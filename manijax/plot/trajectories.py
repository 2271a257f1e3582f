"""A forecast beside the truth, and how its errors and its stated confidence turn out."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure

from manijax.plot.canvas import new_axes

if TYPE_CHECKING:
    from manijax.data import Trajectory
    from manijax.forecast import Evaluation, Forecast


def forecast(truth: "Trajectory", predicted: "Forecast", *, figure: Any = None) -> Figure:
    """Orientation and position, known and forecast, with the samples and the radius if given."""
    figure = figure or Figure(figsize=(12, 3.2), dpi=100, layout="constrained")
    turn, move, *rest = figure.subplots(1, 2 if predicted.radius_deg is None else 3)
    known = truth.times - truth.times[0]
    later = predicted.times - truth.times[0]
    for axes, column, title in ((turn, 0, "The body's x axis"), (move, 3, "Position (m)")):
        for k, name in enumerate("xyz"):
            axes.plot(known, truth.poses[:, k, column], c=f"C{k}", lw=1, label=name)
            axes.plot(later, predicted.poses[:, k, column], ".", c=f"C{k}", ms=4)
            if axes is turn and predicted.samples is not None:
                axes.plot(later, predicted.samples[:50, :, k, 0].T, ",", c=f"C{k}", alpha=0.6)
        axes.set_title(f"{title}: known (lines), forecast (dots)", fontsize=10)
    move.legend()
    for axes in rest:
        axes.fill_between(later, predicted.radius_deg, color="C3", alpha=0.25, label="90% radius")
        # Errors are drawn where the truth has a pose at, or very near, the forecast's time.
        row = np.interp(later, known, np.arange(len(known))).round().astype(int)
        near = np.abs(known[row] - later) < 0.1 * np.diff(later).min(initial=1)
        if near.any():
            trace = np.sum(truth.poses[row, :3, :3] * predicted.poses[:, :3, :3], (1, 2))
            angle = np.degrees(np.arccos(np.clip((trace - 1) / 2, -1, 1)))
            axes.plot(later[near], angle[near], ".", c="k", ms=3, label="error")
        axes.set_title("Rotation (degrees)", fontsize=10)
        axes.legend()
    for axes in (turn, move, *rest):
        axes.set_xlabel("time (s)")
    return figure


def errors(evaluation: "Evaluation", *, figure: Any = None) -> Figure:
    """Each method's mean rotation error, by the time ahead."""
    figure, axes = new_axes(figure, "Mean rotation error (degrees)")
    for k, (method, curve) in enumerate(evaluation.rotation_deg.items()):
        label = method.replace("_", " ")
        axes.semilogy(evaluation.seconds, curve, "o-", c=f"C{k + 3}", ms=3, label=label)
    axes.set_xlabel("seconds ahead")
    axes.legend()
    return figure


def calibration(coverage: Mapping[float, float], *, title: str = "", figure: Any = None) -> Figure:
    """Observed against stated coverage, as ``density.calibration`` gives them."""
    figure, axes = new_axes(figure, title)
    axes.plot([0, 1], [0, 1], c="0.7", lw=1)
    axes.plot(list(coverage), list(coverage.values()), "o-", c="C3", ms=3)
    axes.set(xlabel="stated coverage", ylabel="observed coverage")
    return figure
