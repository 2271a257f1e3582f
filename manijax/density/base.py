"""What every density is and can do."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from manijax._core.arrays import at_least, expect
from manijax.density.derivatives import held, increment, traced_floats, undifferentiable
from manijax.geometry import HasCoordinates
from manijax.geometry.protocols import Points, Scalars

Rows = Int[Array, "*new_batch"]
Best = tuple[Points, Float[Array, "k *batch"]]
Scored = tuple[Points, Scalars]


def _guarded(sample: Callable[..., Points]) -> Callable[..., Points]:
    @functools.wraps(sample)
    def guarded(self: "Density", *args: Any, **kwargs: Any) -> Points:
        sources = [] if self.reparameterised else traced_floats(self)
        if not sources:
            return sample(self, *args, **kwargs)
        message = (
            f"the samples of this {type(self).__name__} are not reparameterised, so they have no "
            "derivative in its parameters. For the gradient of a mean, use density.expectation. "
            "To hold them fixed, sample from jax.lax.stop_gradient(density)"
        )
        return undifferentiable(sample(held(self), *args, **kwargs), sources, message)

    return guarded


class Density(ABC):
    """A probability density on ``manifold``, or one for each index of ``batch_shape``.

    As in distrax, arrays of points have shape ``(*samples, *batch_shape, *manifold.shape)``.
    ``density[index]`` picks from the batch as NumPy would.

    To write a new one, subclass this with a frozen dataclass, register that as a pytree
    (``jax.tree_util.register_dataclass``), and give it:

    - ``manifold``: the set, such as ``SO3()``. It must not be a leaf of the pytree.
    - ``batch_shape``: ``()`` for one density. Compute it from the arrays' shapes alone.
    - `log_prob`, `sample` and `mode`.

    `top_k` then gives the mode: override it if there are several peaks. `take` and ``vmap`` work if
    every array starts with the batch axes. Every summary, plot and combinator now takes your
    density. ``manijax.testing.check_density`` checks it.

    Attributes:
        reparameterised: whether samples have the right derivative in every parameter. If not,
            differentiating them raises a ``TypeError``. Set it where `sample` is a smooth function
            of the parameters and of noise that does not depend on them.
    """

    # Declared for type checkers alone, so that a subclass may make either a field.
    if TYPE_CHECKING:

        @property
        def manifold(self) -> Any: ...

        @property
        def batch_shape(self) -> tuple[int, ...]: ...

        @property
        def reparameterised(self) -> bool: ...

    else:
        reparameterised = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "sample" in vars(cls):
            cls.sample = _guarded(cls.sample)  # type: ignore[method-assign]

    @abstractmethod
    def log_prob(self, x: Points) -> Scalars:
        """The log-density in nats, at points whose leading axes broadcast with the batch's."""

    @abstractmethod
    def sample(self, key: PRNGKeyArray, shape: tuple[int, ...] = ()) -> Points:
        """Independent points, with the leading axes ``(*shape, *batch_shape)``."""

    @abstractmethod
    def mode(self) -> Points:
        """The most likely point."""

    def top_k(self, k: int, beams: int | None = None) -> Best:
        """The k best distinct peaks and their log-scores. Past the last peak, scores are -inf.

        ``beams`` is how many candidates a search keeps, where there is one: ``4 * k`` by default.
        A score is the peak's `log_prob`, except where a subclass says otherwise.
        """
        count_beams(k, beams)
        peak = self.mode()
        score = self.log_prob(peak)
        return jnp.stack([peak] * k), jnp.stack(
            [score, *[jnp.full_like(score, -jnp.inf)] * (k - 1)]
        )

    def held_sample(self, key: PRNGKeyArray, shape: tuple[int, ...] = ()) -> Scored:
        """Samples with no derivative, and their `log_prob`, which has one."""
        x = held(self).sample(key, shape)
        return x, self.log_prob(x)

    def scored_sample(self, key: PRNGKeyArray, shape: tuple[int, ...] = ()) -> Scored:
        """Samples with what derivative they have, and the log-chance of their other draws."""
        if not self.reparameterised:
            return self.held_sample(key, shape)
        x = self.sample(key, shape)
        return x, jnp.zeros_like(x.sum(range(-len(self.manifold.shape), 0)))

    def take(self, rows: Rows) -> Self:
        """The densities at these places of the flattened batch, in the shape of ``rows``."""
        batch = self.batch_shape
        return jax.tree.map(lambda a: pick(a, jnp.ndim(a) - len(batch), batch, rows), self)

    def __iter__(self) -> Iterator[Self]:
        if not self.batch_shape:
            raise TypeError("one density is no batch to iterate over")
        return (self[k] for k in range(self.batch_shape[0]))

    def __getitem__(self, index: Any) -> Self:
        rows = np.arange(math.prod(self.batch_shape)).reshape(self.batch_shape)
        # NumPy refuses an index that is out of range, where JAX would clamp it.
        traced = any(isinstance(part, jax.core.Tracer) for part in jax.tree.leaves(index))
        return self.take(jnp.asarray(rows)[index] if traced else jnp.asarray(rows[index]))


def count_beams(k: int, beams: int | None) -> int:
    at_least(1, k=k)
    beams = 4 * k if beams is None else beams
    at_least(k, beams=beams)
    return beams


def leading(array: Any, ndim: int = 0) -> tuple[int, ...]:
    """The axes before the last ``ndim``, of an array or of what stands for one."""
    shape = array.shape if hasattr(array, "shape") else jnp.asarray(array).shape
    return shape[: max(len(shape) - ndim, 0)]


def pick(array: ArrayLike, ndim: int, batch: tuple[int, ...], rows: Rows) -> Array:
    """`Density.take` for an array of items with ``ndim`` axes, which broadcasts to ``batch``."""
    array = jnp.asarray(array)
    item = array.shape[array.ndim - ndim :]
    return jnp.broadcast_to(array, (*batch, *item)).reshape(math.prod(batch), *item)[rows]


def spread_over(
    batch: tuple[int, ...], density: Density, shape: tuple[int, ...]
) -> tuple[Density, tuple[int, ...]]:
    """What to sample, in what shape, so that each place of a wider ``batch`` has its own."""
    own = density.batch_shape
    extra = batch[: len(batch) - len(own)]
    if extra + own != batch:
        return density.take(own_rows(own, batch)), shape
    return density, (*shape, *extra)


def spread_to(batch: tuple[int, ...], best: Best) -> Best:
    """A result of `Density.top_k`, repeated over a ``batch`` that its own broadcasts to."""
    own = best[1].ndim - 1
    points, scores = (
        jnp.broadcast_to(
            jnp.expand_dims(a, range(1, 1 + len(batch) - own)),
            (len(a), *batch, *a.shape[1 + own :]),
        )
        for a in best
    )
    return points, scores


def own_rows(own: tuple[int, ...], batch: tuple[int, ...]) -> Rows:
    """For each place of ``batch``, the place in the flattened ``own`` that broadcasts to it."""
    return jnp.broadcast_to(jnp.arange(math.prod(own)).reshape(own), batch)


def as_points(manifold: Any, x: ArrayLike, name: str = "x") -> Points:
    """``x`` in float32 at least, if it has the shape of the set's points."""
    x = jnp.asarray(x)
    expect(manifold.shape, **{name: x})
    return x.astype(jnp.promote_types(x.dtype, jnp.float32))


def as_queries(manifold: Any, x: ArrayLike) -> Points:
    """`as_points`, with NaN for what is plainly no point, such as a transposed pose."""
    x = as_points(manifold, x)
    if not isinstance(manifold, HasCoordinates):
        return x
    local = manifold.coordinates()
    strays = local.strays(jax.lax.stop_gradient(x))
    return jnp.where(strays[(..., *[None] * len(local.shape))], jnp.nan, x)


def log_weights(weights: Array) -> Array:
    """The logarithm, with a finite gradient at 0."""
    return jnp.where(weights == 0, -jnp.inf, jnp.log(jnp.where(weights == 0, 1, weights)))


def log_mixture(
    scores: Float[Array, "*batch k"], weights: Float[ArrayLike, "*#batch k"]
) -> Scalars:
    """``log(sum(weights * exp(scores)))``, with the right gradient in a weight of 0 too."""
    absent = jnp.equal(weights, 0)
    terms = scores + jnp.log(jnp.where(absent, 1, weights))
    top = jax.lax.stop_gradient(jnp.where(absent, -jnp.inf, terms).max(-1))
    gaps = terms - jnp.where(jnp.isfinite(top), top, 0)[..., None]
    # XLA may round a term anew after finding the largest, and far from a narrow peak that error
    # alone would overflow. So would the slope in an absent member that is far likelier.
    most = jnp.where(absent, 40, 0)
    gaps = jax.lax.stop_gradient(jnp.where(gaps > most, most, gaps)) + increment(gaps)
    total = jnp.sum(jnp.where(absent, weights, 1) * jnp.exp(gaps), -1)
    # XLA's `maximum` may drop a NaN.
    return top + jnp.log(jnp.where(total < 0.5, 0.5, total))


def normalised(weights: Float[ArrayLike, "*batch k"]) -> Float[Array, "*batch k"]:
    """Weights that add up to 1. A negative one makes all NaN."""
    weights = jnp.asarray(weights)
    weights = jnp.where(weights < 0, jnp.nan, weights)
    return weights / weights.sum(-1, keepdims=True)


def choose(
    key: PRNGKeyArray, weights: Float[Array, "contexts k"], shape: tuple[int, ...]
) -> Int[Array, "*shape contexts"]:
    """Random places on the last axis, each as likely as its weight."""
    total = jnp.cumsum(weights, -1)
    share = 1 - jax.random.uniform(key, (*shape, total.shape[0]), total.dtype)
    return jax.vmap(jnp.searchsorted, (0, -1), -1)(total, total[:, -1] * share)


def gather(points: Points, index: Int[Array, "k *batch"]) -> Points:
    """``take_along_axis`` on the first axis, for whole points."""
    return jnp.take_along_axis(points, index[(..., *[None] * (points.ndim - index.ndim))], 0)
