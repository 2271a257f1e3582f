"""A forecast beside the truth."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np
from jaxtyping import Float
from matplotlib.figure import Figure


class Timed(Protocol):
    @property
    def times(self) -> Float[np.ndarray, " n"]: ...

    @property
    def poses(self) -> Float[np.ndarray, "n 4 4"]: ...


def forecast(
    truth: Timed,
    predicted: Timed,
    seconds: Float[np.ndarray, " horizon"],
    rotation_deg: Mapping[str, Float[np.ndarray, " horizon"]],
) -> Figure:
    """A trajectory's orientation and position with their forecast, and each method's error."""
    figure = Figure(figsize=(12, 3.6), dpi=110, layout="constrained")
    turn, move, error = figure.subplots(1, 3)
    for axes, column, title in ((turn, 0, "The body's x axis"), (move, 3, "Position (m)")):
        for k, name in enumerate("xyz"):
            for path, style, label in ((truth, "-", name), (predicted, ".", None)):
                since = path.times - truth.times[0]
                axes.plot(
                    since, path.poses[:, k, column], style, c=f"C{k}", ms=4, lw=1, label=label
                )
        axes.set(title=f"{title}: true (lines), forecast (dots)", xlabel="time (s)")
        axes.title.set_fontsize(10)
    move.legend()
    for k, (method, curve) in enumerate(rotation_deg.items()):
        error.semilogy(seconds, curve, "o-", c=f"C{k + 3}", ms=3, label=method.replace("_", " "))
    error.set_title("Mean rotation error (degrees)", fontsize=10)
    error.set_xlabel("seconds ahead")
    error.legend()
    return figure
