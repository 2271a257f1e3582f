"""The one density that every method here gives: many weighted peaks, up to a symmetry."""

import functools
import math
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.special import gammaln
from jaxtyping import Array, Float, PRNGKeyArray

from manijax.density import Density
from manijax.density.base import Best, as_queries, count_beams, gather, log_weights
from manijax.density.summaries import Modes
from manijax.geometry import SO3, quaternion
from manijax.geometry.protocols import Points, Scalars
from manijax.pose.symmetries import Lanes, ObjectSymmetry

MOST_FREEDOM = 32
_LOG_UNIFORM = -2 * math.log(math.pi)
# Peaks that are within this many scales of each other, or this many radians, are one mode.
_BLUR, _NEAR = 2.5, 0.2
_SAMPLES = 1024


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Peaks(Density):
    """A mixture of `density.StudentT`s on SO(3), copied by a symmetry, over a uniform floor.

    It is exact. Where the object spins freely, a peak is one of the axis's direction, times a
    uniform turn about it. It does the work of `density.Mixture` for hundreds of members at once.

    Attributes:
        centres: unit quaternions.
        scales: in radians, about the body's axes.
        freedom: even numbers up to 32. Fewer degrees of freedom make heavier tails.
        logits: the logarithms of the weights, which need not sum to 1.
        floor: the share that is uniform.
    """

    centres: Lanes
    scales: Float[Array, "*batch 3 k"]
    freedom: Float[Array, "*batch k"]
    logits: Float[Array, "*batch k"]
    floor: Float[Array, "*batch"]
    symmetry: ObjectSymmetry

    manifold = SO3()

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self.logits.shape[:-1]

    @property
    def _scales(self) -> Float[Array, "*batch 3 k"]:
        even = self.scales.mean(-2, keepdims=True)
        return jnp.where(self.symmetry.spins[..., None, None], even, self.scales)

    @jax.jit
    def turned(self, r: Float[Array, "*#batch 3 3"]) -> "Peaks":
        """The density of ``r @ x``."""
        q = quaternion.from_matrix(r)[..., None, :]
        return replace(self, centres=quaternion.multiply(q, self.centres.mT).mT)

    def _terms(self, swings: tuple[list[Array], Array]) -> Float[Array, "*batch turns k"]:
        """The log-density of each copy of each peak, with its weight."""
        (v, w), real, spins = swings, self.symmetry.real, self.symmetry.spins[..., None, None]
        a, b, c = jnp.unstack(self._scales[..., None, :, :], axis=-2)
        half = self.freedom[..., None, :] / 2
        square = jnp.square(v[0] / a) + jnp.square(v[1] / b) + jnp.square(v[2] / c)
        # At the centre, over SO(3)'s volume: of a whole turn, and of the tilt of an axis.
        turn = gammaln(half + 1.5) - gammaln(half) - jnp.log(c * (np.pi * half / 2) ** 1.5)
        height = jnp.where(spins, math.log(2 / np.pi**2), turn) - jnp.log(a * b)
        height += jax.nn.log_softmax(self.logits)[..., None, :]
        fall = (half + jnp.where(spins, 1, 1.5)) * jnp.log1p(2 * square / (half * w * w))
        share = log_weights(real / real.sum(-1, keepdims=True))[..., None]
        return share + height - fall - 4 * jnp.log(w)

    def log_terms(self, x: Points) -> Float[Array, "*batch turns k"]:
        """What each copy of each peak adds to the density at ``x``, were there no floor."""
        q = quaternion.from_matrix(as_queries(self.manifold, x))
        return self._terms(self.symmetry.swings(q, self.centres))

    @jax.jit
    def log_prob(self, x: Points) -> Scalars:
        peaks = jax.nn.logsumexp(self.log_terms(x), (-2, -1))
        return jnp.logaddexp(peaks + jnp.log1p(-self.floor), log_weights(self.floor) + _LOG_UNIFORM)

    def _draw(self, key: PRNGKeyArray, count: int) -> Float[Array, "count 4"]:
        """Of one density."""
        normal_key, key = jax.random.split(key)
        z = jax.random.normal(normal_key, (count, 7), self.scales.dtype)
        u = jax.random.uniform(key, (4 + MOST_FREEDOM // 2, count), self.scales.dtype)
        total = jnp.cumsum(jax.nn.softmax(self.logits))
        chosen = jnp.searchsorted(total, total[-1] * (1 - u[0]))
        axis, spin = self.symmetry.axis, jnp.pi * u[1, :, None] * self.symmetry.spins
        v = z[:, :3] - jnp.sum(z[:, :3] * axis, -1, keepdims=True) * axis
        # A chi-square of even freedom is a sum of exponentials, which are quick to draw.
        half = jnp.rint(self.freedom / 2).astype(int)[chosen]
        sums = jnp.cumsum(-jnp.log1p(-u[4:]), 0)
        size = 2 * jnp.sqrt(sums[half - 1, jnp.arange(count)] / half)[:, None]
        swing = jnp.concatenate([v * self._scales.T[chosen], size], -1)
        twist = jnp.concatenate([axis * jnp.sin(spin), jnp.cos(spin)], -1)
        copy = self.symmetry.turns[(u[2] * self.symmetry.real.sum()).astype(int)]
        parts = self.centres.T[chosen], swing, twist, quaternion.conjugate(copy)
        q = jnp.where(
            u[3, :, None] < self.floor, z[:, 3:], functools.reduce(quaternion.multiply, parts)
        )
        return q / jnp.linalg.norm(q, axis=-1, keepdims=True) + 0 * total[-1]

    def _flat(self) -> "Peaks":
        return self.take(jnp.arange(math.prod(self.batch_shape)))

    @functools.partial(jax.jit, static_argnames="shape")
    def sample(self, key: PRNGKeyArray, shape: tuple[int, ...] = ()) -> Points:
        keys = jax.random.split(key, math.prod(self.batch_shape))
        q = jax.vmap(Peaks._draw, (0, 0, None), 1)(self._flat(), keys, math.prod(shape))
        return quaternion.to_matrix(q).reshape(*shape, *self.batch_shape, 3, 3)

    @jax.jit
    def angles_deg(self, centre: Points) -> Float[Array, "*batch samples"]:
        """From ``centre`` to samples, up to the symmetry. Its quantiles are credible radii.

        All densities share their random numbers, so none depends on its place in a batch.
        """

        def one(peaks: Peaks, q: Array) -> Array:
            return peaks.symmetry.angles(q, peaks._draw(jax.random.key(0), _SAMPLES).T)

        angles = jax.vmap(one)(self._flat(), quaternion.from_matrix(centre).reshape(-1, 4))
        return jnp.degrees(angles).reshape(*self.batch_shape, _SAMPLES)

    def _climb(self, q: Float[Array, "*batch 4"]) -> Float[Array, "*batch 4"]:
        """One step of mean shift."""
        v, w = self.symmetry.swings(q, self.centres)
        pull = jax.nn.softmax(self._terms((v, w)), (-2, -1))
        steps = jnp.stack([jnp.sum(pull * lane, -1) for lane in (*v, w)], -1)
        turns = self.symmetry.turns
        step = quaternion.multiply(quaternion.multiply(turns, steps), quaternion.conjugate(turns))
        q = quaternion.multiply(q, step.sum(-2))
        return q / jnp.linalg.norm(q, axis=-1, keepdims=True)

    @functools.partial(jax.jit, static_argnames="k")
    def modes(self, k: int) -> Modes:
        """Up to ``k`` clusters of peaks that the symmetry does not make alike, heaviest first.

        Each is at its peaks' mean, so two methods that nearly agree give a better pose than either.
        """
        size = self.scales.mean(-2)
        blurred = jnp.broadcast_to(_BLUR * size[..., None, :], self.scales.shape)

        def claim(left: Array, _: None) -> tuple[Array, tuple[Array, Array]]:
            first = jnp.argmax(left, -1, keepdims=True)
            rest = replace(self, scales=blurred, logits=jnp.log(left + 1e-30))
            q = jnp.take_along_axis(self.centres, first[..., None], -1)[..., 0]
            q = lax.fori_loop(0, 4, lambda _, q: rest._climb(q), q)
            near = self.symmetry.angles(q, self.centres) < _NEAR + _BLUR * size
            near |= jnp.arange(left.shape[-1]) == first
            return jnp.where(near, 0, left), (q, jnp.sum(left * near, -1))

        q, weights = lax.scan(claim, jax.nn.softmax(self.logits), length=max(k, 4))[1]
        rank = jnp.argsort(-weights, 0)[:k]
        return Modes(
            quaternion.to_matrix(gather(q, rank)), gather(weights, rank) * (1 - self.floor)
        )

    def mode(self) -> Points:
        """The heaviest of `modes`."""
        return self.modes(1).points[0]

    @functools.partial(jax.jit, static_argnames=("k", "beams"))
    def top_k(self, k: int, beams: int | None = None) -> Best:
        """The highest of `modes`, without their copies."""
        points, weights = self.modes(count_beams(k, beams))
        scores = jnp.where(weights == 0, -jnp.inf, self.log_prob(points))
        rank = jnp.argsort(-scores, 0)[:k]
        return gather(points, rank), gather(scores, rank)
