"""Strips of skeletons."""

from collections.abc import Mapping

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from manijax import data
from manijax._core.arrays import AnyArray
from manijax.geometry import se3

Rotations = Float[ArrayLike, "*frames joints 3 3"]
# Centimetres from one skeleton of a strip to the next.
_SPACING = 75


def places(skeleton: data.Motion, rotations: Rotations) -> Float[Array, "*frames joints 3"]:
    """Each joint's place from the hips."""
    offsets = jnp.asarray(skeleton.offsets[1:]).at[0].set(0)
    local = se3.from_parts(jnp.asarray(rotations), offsets)
    return se3.forward_kinematics(local, np.array(skeleton.parents[1:]) - 1)[..., :3, 3]


def strips(
    skeleton: data.Motion,
    rows: Mapping[str, Rotations],
    frames: range,
    given: Bool[AnyArray, " frames"],
    behind: Rotations | None = None,
) -> Figure:
    """A row for each motion, seen from the side. Given frames are black, and ``behind`` is grey."""
    figure = Figure(figsize=(0.8 * len(frames) + 0.5, 1.9 * len(rows)), layout="constrained")
    bones = np.c_[np.arange(1, len(skeleton.parents) - 1), np.array(skeleton.parents[2:]) - 1]

    def draw(axes: Axes, rotations: Rotations, colours: list[str], width: float) -> None:
        points = np.asarray(places(skeleton, rotations))[list(frames)]
        for k, (joints, colour) in enumerate(zip(points, colours)):
            x, y, z = joints[bones].T
            axes.plot(k * _SPACING + 0.9 * z + 0.4 * x, y, c=colour, lw=width)

    for axes, (name, rotations) in zip(
        figure.subplots(len(rows), sharex=True, sharey=True), rows.items()
    ):
        if behind is not None:
            draw(axes, behind, ["0.8"] * len(frames), 4)
        draw(axes, rotations, ["k" if given[frame] else "C0" for frame in frames], 1.3)
        axes.set(aspect=1, yticks=[], ylabel=name, frame_on=False)
        axes.set_xticks(_SPACING * np.arange(len(frames)), map(str, frames))
    figure.supxlabel("frame", fontsize=10)
    return figure
