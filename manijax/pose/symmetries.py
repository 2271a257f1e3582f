"""An object's symmetry, finite or continuous, and how far apart two poses are up to it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy.spatial.transform import Rotation

from manijax.data.images.photographs import Symmetries
from manijax.geometry import quaternion, symmetry

# Many quaternions, with each entry along a last axis, which is how XLA is fastest.
Lanes = Float[Array, "*batch 4 k"]
_AXES = {"x": np.roll(np.eye(3), 1, 0), "y": np.roll(np.eye(3), 2, 0), "z": np.eye(3)}
NONE: Symmetries = np.eye(3)[None], np.zeros((0, 3))


def _frame(axis: str) -> Float[np.ndarray, "3 3"]:
    """A rotation that takes z to an axis, which is a letter or three numbers."""
    if axis.lower() in _AXES:
        return _AXES[axis.lower()]
    try:
        vector = np.array(axis.split(","), float).reshape(3)
    except ValueError:
        vector = np.zeros(3)
    if not 0 < np.linalg.norm(vector) < np.inf:
        raise ValueError(f"--symmetry: an axis is x, y, z or numbers such as 0,1,1; got {axis!r}")
    return Rotation.align_vectors(vector, [0, 0, 1])[0].as_matrix()


def parse(name: str) -> Symmetries:
    """``none``; a group, as ``C4`` or ``Dinf``; a group about an axis, as ``C2:y``; or an axis."""
    if name.lower() == "none":
        return NONE
    bare = re.fullmatch(r"[xyzXYZ]|[^:]*,[^:]*", name)
    group, _, axis = (f"Cinf:{name}" if bare else name).partition(":")
    frame, spins = _frame(axis or "z"), group in ("Cinf", "Dinf")
    try:
        turns = np.asarray(symmetry.group(f"{group[0]}1" if spins else group), float)
    except ValueError as error:
        more = "or an axis that every turn is about (x, y or z), Dinf for a cylinder, or none"
        raise ValueError(f"--symmetry: {error}; {more}") from None
    return frame @ turns @ frame.T, frame.T[2:] if spins else NONE[1]


def describe(given: Symmetries) -> str:
    turns, axes = given
    if not len(axes):
        return f"{len(turns)} poses look alike" if len(turns) > 1 else "none"
    axis = ", ".join(f"{a + 0:.3g}" for a in axes[0].round(6))
    return f"any turn about ({axis})" + ", and end over end" * (len(turns) > 1)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ObjectSymmetry:
    """``r @ s`` looks like ``r`` for each s of ``turns``, and for any turn about ``axis``.

    Attributes:
        turns: quaternions. Zeros fill the places that an object with fewer does not need.
        axis: a unit vector, or zero if there is none.
    """

    turns: Float[Array, "*batch turns 4"]
    axis: Float[Array, "*batch 3"]

    @staticmethod
    def of(objects: Sequence[Symmetries]) -> "ObjectSymmetry":
        """With a row for each object."""
        turns = np.zeros((len(objects), max(len(one[0]) for one in objects), 4), np.float32)
        axes = np.zeros((len(objects), 3), np.float32)
        for k, (finite, spins) in enumerate(objects):
            if len(spins) and np.linalg.matrix_rank(spins, 1e-3) != 1:
                raise ValueError(
                    "an object that spins about two axes has no pose to learn: "
                    "leave it out with --objects, or give --symmetry"
                )
            turns[k, : len(finite)] = Rotation.from_matrix(finite).as_quat()
            axes[k] = spins[0] / np.linalg.norm(spins[0]) if len(spins) else 0
        return ObjectSymmetry(turns, axes)  # type: ignore[arg-type]

    def __getitem__(self, rows: object) -> "ObjectSymmetry":
        return jax.tree.map(lambda a: a[rows], self)

    @property
    def real(self) -> Array:
        """Which of ``turns`` are no filling."""
        return jnp.any(self.turns != 0, -1)

    @property
    def spins(self) -> Array:
        return jnp.any(self.axis != 0, -1)

    def swings(self, q: Float[Array, "*batch 4"], others: Lanes) -> tuple[list[Array], Array]:
        """The least turn from each copy of ``q`` to each of ``others``, but for any about the axis.

        It is a quaternion: three entries, and a positive fourth, of shape (*batch, turns, k).
        """
        turns = jnp.where(self.real[..., None], self.turns, self.turns[..., :1, :])
        a, b, c, d = jnp.unstack(quaternion.multiply(q[..., None, :], turns)[..., None], axis=-2)
        x, y, z, w = jnp.unstack(others[..., None, :, :], axis=-2)
        v = (
            d * x - a * w - b * z + c * y,
            d * y - b * w - c * x + a * z,
            d * z - c * w - a * y + b * x,
        )
        w = d * w + a * x + b * y + c * z
        n = jnp.unstack(self.axis[..., None, None], axis=-3)
        twist = v[0] * n[0] + v[1] * n[1] + v[2] * n[2]
        # At a half turn the swing has no direction, and this gives it one.
        w = jnp.where(jnp.abs(w) + jnp.abs(twist) < 1e-6, 1e-6, w)
        cosine = jnp.sqrt(w * w + twist * twist)
        across = (v[i - 2] * n[i - 1] - v[i - 1] * n[i - 2] for i in range(3))
        return [
            (w * (v[i] - twist * n[i]) - twist * one) / cosine for i, one in enumerate(across)
        ], cosine

    def angles(self, q: Float[Array, "*batch 4"], others: Lanes) -> Float[Array, "*batch k"]:
        """In radians, to the nearest pose that looks like each of ``others``."""
        (x, y, z), w = self.swings(q, others)
        return 2 * jnp.arctan(jnp.sqrt(((x * x + y * y + z * z) / (w * w)).min(-2)))

    @jax.jit
    def error_deg(self, a: Float[Array, "*batch 3 3"], b: Float[Array, "*batch 3 3"]) -> Array:
        lanes = quaternion.from_matrix(b)[..., None]
        return jnp.degrees(self.angles(quaternion.from_matrix(a), lanes)[..., 0])
