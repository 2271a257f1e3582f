"""A pose as a few smooth numbers that its symmetry does not change, for a regression to predict."""

import functools
import hashlib
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float
from scipy.spatial.transform import Rotation

from manijax._core.arrays import matmul, norm
from manijax._core.batches import in_batches
from manijax.geometry import so3
from manijax.geometry.symmetry import Symmetry
from manijax.pose.augment import Rotations

SIZE = 16
Codes = Float[Array, "n size"]
_ANCHORS = 512
_STARTS = 2048
_TRIES = 6
# Finer symmetries are told apart by the network alone.
_MOST_FOLD = 24


def _degrees(symmetry: Symmetry) -> tuple[int, ...]:
    """The degrees of harmonics that fix a pose: the lowest two, and two that the turns keep."""
    angles = Rotation.from_matrix(np.array(symmetry.turns)).magnitude()
    least = angles[angles > 1e-3].min(initial=2 * np.pi)
    fold = min(round(2 * np.pi / least), _MOST_FOLD) if symmetry.axis is None else 1
    return tuple(sorted({1, 2, fold, fold + 1}))


@functools.partial(jax.jit, static_argnames="degrees")
def _harmonics(
    poses: Rotations, anchors: Rotations, symmetry: Symmetry, degrees: tuple[int, ...]
) -> Float[Array, "n anchors"]:
    """SO(3)'s characters of the turn from each anchor, averaged over the symmetry."""
    copies = matmul(poses[:, None], symmetry.rotations(steps=4))
    cosine = (matmul(copies.reshape(len(poses), -1, 9), anchors.reshape(-1, 9).T) - 1) / 2
    previous = -jnp.ones_like(cosine)
    character = jnp.ones_like(cosine)
    total = jnp.zeros_like(cosine)
    for degree in range(1, max(degrees) + 1):
        previous, character = character, 2 * cosine * character - previous
        if degree in degrees:
            total += character / min(degree, 2)
    return total.mean(1)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Embedding:
    """The first singular vectors of some harmonics, over the poses that an object takes.

    Attributes:
        anchors: random rotations.
        basis: its columns are orthonormal, or zero.
        starts: random rotations around those poses, where `decode` starts its search.
        codes: those of the starts.
        unit: the harmonics' root mean square length.
    """

    anchors: Float[Array, "anchors 3 3"]
    basis: Float[Array, "anchors size"]
    starts: Float[Array, "starts 3 3"]
    codes: Float[Array, "starts size"]
    unit: Float[Array, ""]
    degrees: tuple[int, ...] = field(metadata={"static": True})

    @staticmethod
    def fit(poses: np.ndarray, symmetry: Symmetry, rank: int) -> tuple["Embedding", np.ndarray]:
        """With the poses' codes. Only the first ``rank`` numbers of a code are other than 0."""
        anchors = np.asarray(Rotation.random(_ANCHORS, rng=0).as_matrix(), np.float32)
        # From a known seed the jitter could be undone, and the poses read off the starts.
        rng = np.random.default_rng(int.from_bytes(hashlib.sha256(poses.tobytes()).digest()))
        jitter = Rotation.from_rotvec(rng.normal(0, 0.15, (_STARTS, 3))).as_matrix()
        starts = np.asarray(rng.choice(poses, _STARTS) @ jitter, np.float32)
        degrees = _degrees(symmetry)

        def harmonics(r: np.ndarray) -> Any:
            return in_batches(lambda r: _harmonics(r, anchors, symmetry, degrees), r, size=64)

        known = harmonics(np.asarray(poses, np.float32))
        unit = np.array(np.linalg.norm(known) / len(known) ** 0.5, np.float32)
        basis = np.zeros((_ANCHORS, SIZE), np.float32)
        basis[:, :rank] = np.linalg.eigh(known.T @ known)[1][:, -rank:]
        fields: Any = anchors, basis, starts, harmonics(starts) @ basis / unit, unit, degrees
        return Embedding(*fields), known @ basis / unit

    @jax.jit
    def encode(self, poses: Rotations, symmetry: Symmetry) -> Codes:
        harmonics = _harmonics(poses, self.anchors, symmetry, self.degrees)
        return matmul(harmonics, self.basis) / self.unit

    def _descend(self, start: Array, code: Array, symmetry: Symmetry) -> tuple[Array, Array]:
        """By Levenberg-Marquardt: a pose whose code is near, and how near."""
        identity = jnp.eye(3, dtype=code.dtype)
        # A short code leaves a pose open, and then the harmonics that it omits should be small.
        unused = jnp.mean(jnp.all(self.basis == 0, 0), dtype=code.dtype)

        def residual(turn: Float[Array, " 3"], pose: Array) -> tuple[Array, Array]:
            turned = matmul(pose, identity + so3.hat(turn))[None]
            harmonics = _harmonics(turned, self.anchors, symmetry, self.degrees)[0] / self.unit
            own = matmul(harmonics, self.basis)
            omitted = harmonics - matmul(self.basis, own)
            gap = jnp.concatenate([own - code, jnp.sqrt(unused) * omitted])
            return gap, gap

        def improve(_: int, state: tuple[Array, Array]) -> tuple[Array, Array]:
            pose = state[0]
            slope, gap = jax.jacfwd(residual, has_aux=True)(jnp.zeros(3, code.dtype), pose)
            normal = matmul(slope.T, slope)
            # A turn about an axis of the symmetry changes nothing, so it needs damping.
            damping = 0.01 * jnp.trace(normal) + 1e-9
            turn = -jnp.linalg.solve(normal + damping * identity, matmul(slope.T, gap))
            return matmul(pose, so3.exp(turn)), norm(gap)

        return lax.fori_loop(0, 8, improve, (start.astype(code.dtype), norm(code)))

    def decode(self, codes: Codes, symmetry: Symmetry) -> tuple[Rotations, Float[Array, " n"]]:
        """The pose that suits each code best, and how far the code is from that pose's."""

        def nearest(code: Array) -> Array:
            _, best = lax.top_k(-norm(self.codes - code), _TRIES)
            starts = jnp.asarray(self.starts)[best]
            poses, gaps = jax.vmap(self._descend, (0, None, None))(starts, code, symmetry)
            return poses[gaps.argmin()]

        poses = jax.vmap(nearest)(codes)
        return poses, norm(codes - self.encode(poses, symmetry))
