"""The joint density of a sequence of points: a causal transformer under a density head."""

import functools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from manijax._core.arrays import at_least, expect
from manijax._core.sharding import broadcast, spec_of, vary_alike, with_auto_axes
from manijax._core.watching import measure
from manijax.density import Density
from manijax.geometry import LieGroup, coordinates_of
from manijax.nn import timeline, token_features
from manijax.nn.block import Block, Stream
from manijax.nn.cache import Cache, Recent, Turn
from manijax.nn.contexts import Features
from manijax.nn.density_model import DensityModel
from manijax.nn.frames import Frame
from manijax.nn.linear import linear
from manijax.nn.mixture_density import MixtureDensity
from manijax.nn.placement import Place, Placement
from manijax.nn.point_inputs import PointInputs
from manijax.nn.positions import RelativeBias
from manijax.nn.reach import Reach
from manijax.nn.timeline import Timeline, at, kept
from manijax.nn.transformer import Sequences, TokenFlags, TokenTimes

Head = MixtureDensity | DensityModel
_BATCH = ("x", "features", "mask", "times", "known")


class _Given(NamedTuple):
    """A call's checked arguments. The flags and times may have one row for the whole batch."""

    x: Sequences
    extra: Float[Array, "*batch tokens size"]
    mask: Array | None
    times: Array | None


class _Stack(nnx.Module):
    """Blocks that know the time between two tokens."""

    def __init__(self, depth: int, width: int, heads: int, dropout: float, rngs: nnx.Rngs) -> None:
        self.blocks = nnx.List(
            Block(width, heads, 2 * width, dropout, "float32", rngs=rngs) for _ in range(depth)
        )
        self.bias = RelativeBias(depth, heads)

    def __call__(self, h: Stream, line: Timeline, causal: bool, key: PRNGKeyArray | None) -> Stream:
        sees = line.sees(causal)
        for k, (block, bias) in enumerate(zip(self.blocks, self.bias(line.offsets))):
            h = block(h, sees, None if key is None else jax.random.fold_in(key, k), bias)
        return h


class SequenceDensity(nnx.Module):
    """The exact density of each point of a sequence, given the earlier ones and all the features.

    Their product is the joint density. The arguments ``features``, ``mask`` and ``times`` of each
    method are as a `Transformer` takes them.

    Args:
        space: any that the heads serve, such as ``SO3()``, ``SE3()``, ``Sphere(d)``, ``Torus(n)``,
            ``Euclidean(d)``, or a ``Product`` or ``Power`` of these.
        features: the extra inputs of each token, as for a `Transformer`.
        head: a `MixtureDensity` or a `DensityModel` on ``space``, with the context
            ``Features(width)``. By default, a mixture of 32 components.
        increments: on a group, model each step from the last point, in that point's frame. Use it
            for paths. The head then refines a linear autoregression with correlated errors.
        equivariant: as ``increments``, and the points themselves are not read. So but for the
            first point's, no density changes with the world's frame.
        depth: the causal blocks, which read the earlier points.
        feature_depth: the blocks that read the features both ways, if there are any.
        window: the most real tokens that a block sees on either side. Nor does it see further
            than half the longest sequence of its training. None lifts both limits.
        dropout: its rate. It applies only in `loss`, when that is given a key.
    """

    def __init__(
        self,
        space: Any,
        features: token_features.Kinds = 0,
        *,
        head: Head | None = None,
        increments: bool = False,
        equivariant: bool = False,
        width: int = 64,
        depth: int = 2,
        feature_depth: int = 2,
        heads: int = 4,
        window: int | None = 64,
        dropout: float = 0.0,
        rngs: nnx.Rngs,
    ) -> None:
        at_least(1, width=width, depth=depth, heads=heads)
        at_least(0, feature_depth=feature_depth, window=window or 0)
        increments = increments or equivariant
        if increments and not isinstance(space, LieGroup):
            raise ValueError(f"increments need a group, such as SO3() or Torus(n), got {space!r}")
        if head is None:
            head = MixtureDensity(space, Features(width), components=32, depth=1, rngs=rngs)
        served = head.space if isinstance(head, MixtureDensity) else head.chart.manifold
        if served != space or head.context != Features(width) or head.encoder is not None:
            raise ValueError(
                f"head must be on {space}, with the context nn.Features({width}) and no encoder, "
                f"got {served} and {head.context}"
            )
        self.space = space
        self.features: Any = nnx.static(features)
        self.head = nnx.clone(head)
        self.increments = increments
        self.equivariant = equivariant
        self.width = width
        self.depth = depth
        self.feature_depth = feature_depth
        self.heads = heads
        self.window = window
        self.dropout = dropout

        size = token_features.size_of(features)
        self.inputs = PointInputs(self._frame, width, equivariant, rngs)
        self.reach = Reach(window)
        self.lift = linear(math.prod(space.shape), width, rngs)
        self.own = linear(2 + size, width, rngs)
        both_ways = size and feature_depth
        self.encoder = _Stack(feature_depth, width, heads, dropout, rngs) if both_ways else None
        self.decoder = _Stack(depth, width, heads, dropout, rngs)
        self.norm = nnx.LayerNorm(width, rngs=rngs)
        placed = increments or any(coordinates_of(space).lengths)
        self.placement = Placement(space, width, increments, rngs) if placed else None
        if increments and isinstance(self.head, MixtureDensity):
            self.head._start_at_origin(rngs())
        if self.head.units is not None:
            # The placement takes the units, so the head's lengths are of size 1.
            self.head.measure(space.sample(jax.random.key(0), (1024,)))

    @property
    def _frame(self) -> Frame:
        return Frame(self.space, tuple(self.space.shape), self.increments)

    @property
    def is_trained(self) -> bool:
        return bool(jnp.any(self.own.bias[...]))  # type: ignore[index]

    def _checked(self, x: Sequences, features: Any, mask: TokenFlags, times: TokenTimes) -> _Given:
        shape = self._frame.shape
        x = jnp.asarray(x)
        expect(("tokens", *shape), x=x)
        x = x.astype(jnp.promote_types(x.dtype, jnp.float32))
        leading = x.shape[: x.ndim - len(shape)]
        extra = token_features.as_numbers(self.features, features, leading)
        x, extra = broadcast(x, extra.astype(x.dtype), ndim=(len(shape), 1))
        real = timeline.as_flags("mask", mask, leading)
        return _Given(x, extra, real, timeline.as_times(times, real, leading))

    def _context(self, given: _Given, key: PRNGKeyArray | None) -> tuple[Array, Timeline, Stream]:
        """With one batch axis: the points, their times, and what each is told beside its past."""
        *batch, tokens, size = given.extra.shape
        grid = (math.prod(batch), tokens)
        mask, times = map(timeline.on_grid, (given.mask, given.times))
        line = self.inputs.timeline(mask, times, tokens, given.x.dtype)
        line = line._replace(reach=self.reach(line.real, causal=True))
        timing = jnp.broadcast_to(self.inputs.timing(line), (*grid, 2))
        extra = kept(line.real, given.extra.reshape(*grid, size), 0)
        h = self.own(jnp.concatenate([timing, extra], -1))
        if self.encoder is not None:
            h = self.encoder(h, line, False, key)
        return given.x.reshape(*grid, *self.space.shape), line, h

    def _past(self, x: Array, line: Timeline) -> Stream:
        """What each token reads of the points before it."""
        steps, code = self.inputs(self._frame, x, line)
        return kept(line.follows, at(code + self.lift(steps), line.back()), 0)

    def _density(self, h: Array, place: Place | None) -> Density:
        h = self.norm(h)
        base = self.head(h)
        return base if self.placement is None or place is None else self.placement(base, h, place)

    def _place(self, x: Array, line: Timeline) -> Place | None:
        return None if self.placement is None else self.placement.expected(x, line)

    def _states(self, given: _Given, key: PRNGKeyArray | None) -> tuple[Array, Place | None]:
        """The arguments of `_density` for every token, in one pass."""
        keys = [None] * 2 if key is None else jax.random.split(key)
        x, line, h = self._context(given, keys[0])
        # A NaN that went in would reach the past by its gradient, so it goes round the model.
        spoils = line.real & ~timeline.is_finite(x)
        x = kept(line.real & ~spoils, x, self._frame.blank(x.dtype))
        h = self.decoder(h + self._past(x, line), line, True, keys[1])
        h = kept((jnp.cumsum(spoils, 1) == spoils) | ~line.real, h, jnp.nan)
        leading = given.extra.shape[:-1]
        found = h, self._place(x, line)
        return jax.tree.map(lambda a: a.reshape(*leading, *a.shape[2:]), found)

    def _conditionals(self, given: _Given, key: PRNGKeyArray | None) -> Density:
        spec = spec_of(given.extra)[:-1]
        return self._density(*with_auto_axes(SequenceDensity._states, self, given, key, spec=spec))

    def __call__(
        self,
        x: Sequences,
        features: Any = None,
        *,
        mask: TokenFlags = None,
        times: TokenTimes = None,
    ) -> Density:
        """A density for each token of ``x``, with the batch axes ``(*batch, tokens)``."""
        return self._conditionals(self._checked(x, features, mask, times), None)

    @jax.jit
    def _scores(self, given: _Given, key: PRNGKeyArray | None) -> Float[Array, "*batch tokens"]:
        conditionals = self._conditionals(given, key)
        if given.mask is None:
            return conditionals.log_prob(given.x)
        real = jnp.broadcast_to(given.mask, given.extra.shape[:-1])
        # A typical point, since the density at the origin may be 0.
        blank = self.space.sample(jax.random.key(0)).astype(given.x.dtype)
        return jnp.where(real, conditionals.log_prob(kept(real, given.x, blank)), 0)

    def log_prob(
        self,
        x: Sequences,
        features: Any = None,
        *,
        mask: TokenFlags = None,
        times: TokenTimes = None,
    ) -> Float[Array, "*batch tokens"]:
        """Each token's log-density, and 0 at padding. Their sum is the whole sequence's."""
        return self._scores(self._checked(x, features, mask, times), None)

    def loss(self, batch: Any, key: PRNGKeyArray | None = None) -> Float[Array, ""]:
        """For ``train.fit``: the mean negative log-likelihood of a token.

        A batch is ``x``, ``(x, features)``, or a dict of ``x`` and any of ``features``, ``mask``,
        ``times`` and ``known``. Known tokens are read, and not scored.
        """
        if isinstance(batch, tuple | list) and len(batch) <= 2:
            batch = dict(zip(_BATCH, batch))
        elif not isinstance(batch, Mapping | tuple | list):
            batch = {"x": batch}
        if not isinstance(batch, Mapping) or "x" not in batch or set(batch) - set(_BATCH):
            raise ValueError(f"a batch must be x, (x, features), or a dict with keys of {_BATCH}")
        given = self._checked(batch["x"], *map(batch.get, ("features", "mask", "times")))
        scores = self._scores(given, key if self.dropout else None)
        known = timeline.as_flags("known", batch.get("known"), scores.shape)
        counts = jnp.ones_like(scores, bool)
        counts &= True if given.mask is None else given.mask
        counts &= True if known is None else ~known
        return -jnp.where(counts, scores, 0).sum() / jnp.maximum(counts.sum(), 1)

    def measure(self, batch: Any) -> None:
        """Take the units from a batch of `loss`, before a training loop of your own.

        ``train.fit`` does this itself.
        """
        measure([part for _, part in nnx.iter_modules(self)], lambda: self.loss(batch))

    def sample(
        self,
        key: PRNGKeyArray,
        prefix: Sequences | None,
        steps: int,
        features: Any = None,
        *,
        mask: TokenFlags = None,
        times: TokenTimes = None,
        shape: tuple[int, ...] = (),
    ) -> Sequences:
        """Paths of ``steps`` points that follow ``prefix``, or with None, that start afresh.

        ``features``, ``mask`` and ``times`` cover the prefix and the steps. The result has the axes
        ``(*shape, *batch, steps)``, and NaN where the mask is false.
        """
        at_least(1, steps=steps)
        shape = tuple(np.atleast_1d(shape).tolist())
        point = self._frame.shape
        if prefix is None:
            leading = token_features.leading_of(self.features, features)
            others = (np.shape(a) for a in (mask, times) if a is not None)
            prefix = jnp.zeros((*max(leading, *others, (), key=len)[:-1], 0, *point))
        prefix = jnp.asarray(prefix)
        if prefix.ndim <= len(point):
            raise ValueError(
                f"prefix must have the axes (..., tokens, *{point}), got {prefix.shape}"
            )
        axis = prefix.ndim - len(point) - 1
        x = jnp.pad(prefix, [(0, steps * (k == axis)) for k in range(prefix.ndim)])
        given = self._checked(x, features, mask, times)
        spec = (*[None] * len(shape), *spec_of(given.extra)[:-2])

        def draw(model: SequenceDensity, given: _Given, key: PRNGKeyArray) -> Sequences:
            return _sampled(model, given, key, steps, shape)

        return with_auto_axes(draw, self, given, key, spec=spec)


@jax.jit(static_argnames=("steps", "shape"))
def _sampled(
    model: SequenceDensity, given: _Given, key: PRNGKeyArray, steps: int, shape: tuple[int, ...]
) -> Sequences:
    x, line, context = model._context(given, None)
    tokens = x.shape[1]
    times, real = (jnp.broadcast_to(a, x.shape[:2]) for a in (line.times, line.real))
    spoilt = (real & ~timeline.is_finite(x)).any(1, keepdims=True)
    rows = x, times, real, context, real & ~spoilt
    *each, sound = (jnp.tile(a, (math.prod(shape), *[1] * (a.ndim - 1))) for a in rows)
    blocks = list(model.decoder.blocks)

    def step(carry: tuple[Recent, Cache], token: tuple[Array, ...]) -> tuple[Any, Array]:
        recent, cache = carry
        index, point, time, real, h = token
        # The newest point is a stand-in, which nothing below reads.
        ahead = recent.then(recent.points[:, -1], time).within(line)
        h = h[:, None] + model._past(*ahead)[:, -1:]
        turn = Turn(blocks, model.decoder.bias, cache, time, line, real)
        for k in range(len(blocks)):
            h = turn.attend(k, h)
        last = jax.tree.map(lambda a: a[:, -1], (h, model._place(*ahead)))
        drawn = model._density(*last).sample(jax.random.fold_in(key, index))
        point = jnp.where(index < tokens - steps, point, drawn.astype(point.dtype))
        recent = jax.tree.map(functools.partial(kept, real), recent.then(point, time), recent)
        return (recent, turn.cache), point

    recent = Recent.empty(len(sound), model._frame.blank(x.dtype))
    start = recent, Cache.empty(blocks, each[1], model.window)
    start = jax.tree.map(lambda state: vary_alike(state, x)[0], start)
    _, path = lax.scan(step, start, (jnp.arange(tokens), *(a.swapaxes(0, 1) for a in each)))
    path = kept(sound, path.swapaxes(0, 1), jnp.nan)[:, tokens - steps :]
    return path.reshape(*shape, *given.extra.shape[:-2], *path.shape[1:])
