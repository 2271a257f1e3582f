"""A contact sheet: each crop, with the object's predicted axes and their distribution."""

import math
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from manijax._core.arrays import at_least
from manijax.data import Photographs
from manijax.geometry.symmetry import Symmetry
from manijax.pose import beliefs, conventions
from manijax.pose.model import Batch, Estimator

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COLOURS = ("#ff4040", "#30e030", "#40a0ff")
_LENGTH = 0.88


def draw(axes: Any, image: Any, samples: Any, pose: Any = None, true: Any = None) -> None:
    """Dots where each sample puts the tips of the axes; lines for a pose, and rings for the truth.

    ``true`` may be several poses. A line is dashed if its axis points away from the camera.
    """
    axes.imshow(image, extent=(-1, 1, 1, -1), cmap="gray", vmin=0, vmax=1, interpolation="lanczos")
    for k, colour in enumerate(_COLOURS):
        axes.scatter(*_LENGTH * samples[:, :2, k].T, s=4, c=colour, alpha=0.55, lw=0)
        if pose is not None:
            line = np.outer(_LENGTH * pose[:2, k], [0, 1])
            axes.plot(*line, c="k", lw=3, alpha=0.6)
            axes.plot(*line, c=colour, lw=1.6, ls=(0, (2, 1)) if pose[2, k] > 0 else "-")
        if true is not None:
            tips = _LENGTH * np.reshape(true, (-1, 3, 3))[:, :2, k].T
            axes.scatter(*tips, s=75, fc="none", ec="w", lw=2.6, zorder=3)
            axes.scatter(*tips, s=75, fc="none", ec=colour, lw=1.2, zorder=4)
    axes.set(xlim=(-1, 1), ylim=(1, -1))
    axes.set_axis_off()


@jax.jit
def _samples(belief: beliefs.Belief, symmetry: Symmetry) -> Float[Array, "n samples 3 3"]:
    return beliefs.density(belief, [symmetry]).sample(jax.random.key(0), (300,)).swapaxes(0, 1)


def contact_sheet(
    model: Estimator, photographs: Photographs, badness: Float[ArrayLike, " n"], count: int = 24
) -> "Figure":
    """The ``count`` worst photographs, worst first, with their predicted axes and distributions.

    Args:
        badness: a number for each row, such as `Evaluation.errors_deg` or
            `Predictions.radius_deg`.
    """
    from matplotlib.figure import Figure

    at_least(1, count=count)
    if np.shape(badness) != (len(photographs),):
        raise ValueError(
            f"give a badness for each of {len(photographs)} rows, got {np.shape(badness)}"
        )
    shown = model._as_fitted(photographs)[np.argsort(-np.asarray(badness), kind="stable")[:count]]
    # A crop looks along its own ray, so that is the frame to draw in.
    true = conventions.true_poses(shown, model.convention)

    def of_batch(batch: Batch) -> tuple[Any, ...]:
        belief, poses, radii = model._answer(batch.raw, batch.number)
        symmetry = model.symmetries[batch.number]
        errors = np.degrees(symmetry.distance(poses, true[batch.rows]))
        return poses, radii, errors, _samples(belief, symmetry)

    poses, radii, errors, samples = model._each(shown, of_batch)
    columns = min(len(shown), max(6, math.isqrt(len(shown))))
    rows = math.ceil(len(shown) / columns)
    figure = Figure((max(2 * columns, 7), 2.3 * rows + 0.5), 100, layout="constrained")
    for k, image in enumerate(shown.crops(160)[:]):
        axes = figure.add_subplot(rows, columns, k + 1)
        known = np.isfinite(errors[k])
        draw(axes, image, samples[k], poses[k], true[k] if known else None)
        name = PurePath(shown.names[k]).name[-22:]
        if shown.objects[k]:
            name += f" ({shown.objects[k]})"
        figures = f"radius {radii[k]:.0f}°"
        if known:
            figures = f"error {errors[k]:.0f}°, {figures}"
        colour = "C3" if errors[k] > radii[k] else "k"
        axes.set_title(f"{name}\n{figures}", fontsize=8, color=colour, parse_math=False)
    key = "Worst first. The axes x, y and z are red, green and blue, dashed where they point away."
    key += "\nDots are samples of their tips."
    if np.isfinite(errors).any():
        key += " Rings are the truth."
    figure.suptitle(key, fontsize=9)
    return figure
