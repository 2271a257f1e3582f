"""What the job believes of a pose: its density up to a symmetry, its modes and its radii."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int

from manijax._core.arrays import matmul
from manijax.density import (
    Axisymmetric,
    Density,
    Mixture,
    MixtureSameFamily,
    Modes,
    StudentT,
    Symmetrised,
    Uniform,
    credible_radius_deg,
)
from manijax.density.base import gather
from manijax.geometry import SO3, Sphere, so3
from manijax.geometry.symmetry import Symmetry
from manijax.pose.augment import Rotations

# The masses that radii are calibrated at.
MASSES = (0.8, 0.85, 0.9, 0.95)
# A mode with less weight than this is not looked for.
LEAST_WEIGHT = 0.005
# Components within this many scales of each other, and this many radians more, are one mode.
_BANDWIDTH = 2.5
_NEAR = 0.2


class Belief(NamedTuple):
    """For each image: diagonal Student-t components on SO(3), and a share that is uniform."""

    mixture: MixtureSameFamily
    uniform: Float[Array, " n"]

    @jax.jit
    def turned(self, r: Rotations) -> "Belief":
        """The belief of ``r @ pose``."""
        members = self.mixture.members
        members = replace(members, centre=matmul(r[:, None], members.centre))  # type: ignore[type-var,attr-defined]
        return Belief(replace(self.mixture, members=members), self.uniform)


def _about_axis(mixture: MixtureSameFamily, symmetry: Symmetry) -> MixtureSameFamily:
    """Where the body has an axis, a component says only where that points."""
    if symmetry.axis is None:
        return mixture
    members: StudentT = mixture.members  # type: ignore[assignment]
    directions = matmul(members.centre, symmetry.axis)
    scales = jnp.repeat(jnp.mean(members.scale, -1, keepdims=True), 2, -1)
    tilts = StudentT(directions, scales, members.freedom, Sphere(3), diagonal=True)
    return MixtureSameFamily(Axisymmetric(tilts, symmetry.axis), mixture.weights)


def distinct(symmetries: Sequence[Symmetry]) -> tuple[list[Symmetry], Int[np.ndarray, " objects"]]:
    """Each of the objects' symmetries once, and which of those each object has."""
    keys = [b"".join(a.tobytes() for a in jax.tree.leaves(one)) for one in symmetries]
    unique = dict(zip(keys, symmetries))
    return list(unique.values()), np.array([list(unique).index(key) for key in keys])


@jax.jit
def density(
    belief: Belief, symmetries: Sequence[Symmetry], which: Int[ArrayLike, "*#n"] = 0
) -> Density:
    """The density of each image, whose object has the symmetry ``symmetries[which]``."""
    members = [Symmetrised(_about_axis(belief.mixture, one), one.turns) for one in symmetries]
    shares = [(1 - belief.uniform) * (which == k) for k in range(len(symmetries))]
    return Mixture((*members, Uniform(SO3())), jnp.stack([*shares, belief.uniform]))


@jax.jit
def radii_deg(belief: Belief, symmetry: Symmetry, poses: Rotations) -> Float[Array, "n masses"]:
    """The angles around ``poses`` that hold each of `MASSES`, up to the symmetry."""

    # All images share their random numbers, so none depends on its place in a batch.
    def radii(one: Belief, pose: Array) -> Array:
        masses = jnp.array(MASSES)
        whole = density(one, [symmetry])
        return credible_radius_deg(whole, jax.random.key(0), masses, pose, symmetries=symmetry)

    return jax.vmap(radii)(belief, poses)


def _mean_shift(mixture: MixtureSameFamily, symmetry: Symmetry, r: Rotations) -> Rotations:
    """A few steps to the mean of the components' nearest copies, by their pull at ``r``."""
    centres = mixture.members.mode()
    pulling = _about_axis(mixture, symmetry)

    def step(_: int, r: Rotations) -> Rotations:
        terms = pulling.log_terms(matmul(r, symmetry.turns[:, None]))
        pull = jax.nn.softmax(jax.nn.logsumexp(terms, 0))
        nearest = symmetry.nearest(centres, r[:, None])
        return so3.project(jnp.sum(pull[..., None, None] * nearest, 1))

    return lax.fori_loop(0, 4, step, r)


@functools.partial(jax.jit, static_argnames="k")
def modes(belief: Belief, symmetry: Symmetry, k: int) -> Modes:
    """Up to ``k`` clusters of components that the symmetry does not make alike, heaviest first.

    Each is at its components' mean, so two methods that nearly agree do better than either.
    """
    members: StudentT = belief.mixture.members  # type: ignore[assignment]
    widths = _BANDWIDTH * jnp.mean(members.scale, -1)
    blurred = replace(members, scale=jnp.repeat(widths[..., None], 3, -1))
    n, components = widths.shape
    most = max(k, 4)

    def is_unfinished(state: tuple[Array, Array, Modes]) -> Array:
        count, left, found = state
        enough = jnp.maximum(jnp.sort(found.weights, 0)[-k], LEAST_WEIGHT)
        return (count == 0) | (count < most) & jnp.any(left.sum(-1) > enough)

    def claim(state: tuple[Array, Array, Modes]) -> tuple[Array, Array, Modes]:
        count, left, found = state
        first = left.argmax(-1)
        rest = MixtureSameFamily(blurred, left + 1e-30)
        mode = _mean_shift(rest, symmetry, members.centre[jnp.arange(n), first])
        near = symmetry.distance(members.centre, mode[:, None]) < _NEAR + widths
        near |= jnp.arange(components) == first[:, None]
        points = found.points.at[count].set(mode)
        weights = found.weights.at[count].set(jnp.sum(left * near, -1))
        return count + 1, jnp.where(near, 0, left), Modes(points, weights)

    shares = jnp.asarray(belief.mixture.weights)
    shares /= shares.sum(-1, keepdims=True)
    none = Modes(jnp.zeros((most, n, 3, 3), widths.dtype), jnp.zeros((most, n), widths.dtype))
    found = lax.while_loop(is_unfinished, claim, (jnp.array(0), shares, none))[2]
    rank = jnp.argsort(-found.weights, 0)[:k]
    return Modes(gather(found.points, rank), gather(found.weights, rank) * (1 - belief.uniform))


def best_poses(belief: Belief, symmetry: Symmetry) -> Float[np.ndarray, "n 3 3"]:
    """The heaviest of `modes`."""
    return np.asarray(modes(belief, symmetry, 1).points)[0]
