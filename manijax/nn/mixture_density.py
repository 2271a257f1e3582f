"""A mixture density network (Bishop 1994) of Student-t components, on a set."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from manijax._core.arrays import at_least
from manijax._core.sharding import by_rows
from manijax.density import MixtureSameFamily, StudentT
from manijax.density.base import as_points
from manijax.geometry import coordinates_of
from manijax.geometry.protocols import Points
from manijax.nn.contexts import Context, check_encoder
from manijax.nn.linear import linear, zero_linear
from manijax.nn.units import Units


class MixtureDensity(nnx.Module):
    """A mixture of Student-t densities on a set, given a context. Untrained, it is broad.

    The components start spread over the set, and each has its own weight, shift and scales. One
    more output draws them all together. Where a context allows one point, that is a plain
    regression, which few examples can train. Where it allows a ring of points the components
    gather on the ring, and where it allows many they stay apart.

    It is one pass of a small network, so it is far quicker than a `DensityModel`. But a thin ridge
    or a sharp edge takes many components.

    Args:
        space: ``SO3()``, ``SE3()``, ``Sphere(d)``, ``Torus(n)``, ``Euclidean(d)``, or any
            ``Product`` or ``Power`` of these.
        context: ``Features(n)``, ``Category(n)``, ``Tokens(n)``, ``Image(...)``, or None. Tokens
            with positions are joined, and those without are averaged.
        encoder: any Flax module, which trains with the rest. It is called on what the model is
            given, and ``context`` then describes its output.
        components: how many. Give several for each mode that there may be.
        freedom: their degrees of freedom. Fewer make heavier tails.
        least_scale: of a component: in radians, or for a length, as a share of its spread.
    """

    def __init__(
        self,
        space: Any,
        context: Context | None = None,
        *,
        encoder: nnx.Module | None = None,
        components: int = 64,
        width: int = 128,
        depth: int = 2,
        freedom: float = 4.0,
        least_scale: float = 1e-3,
        rngs: nnx.Rngs,
    ) -> None:
        at_least(1, components=components, width=width, depth=depth)
        if not (freedom > 0 and least_scale >= 0):
            raise ValueError(
                f"freedom must be positive and least_scale not negative, got {freedom} and "
                f"{least_scale}"
            )
        check_encoder(context, encoder)
        self.space = space
        self.context = nnx.static(context)
        self.encoder = encoder
        self.components = components
        self.width = width
        self.depth = depth
        self.freedom = freedom
        self.least_scale = least_scale

        local = coordinates_of(space)
        entries = math.prod(space.shape)
        features = 1 if context is None else context.size * max(context.positions, 1)
        sizes = [features, *[width] * depth]
        self.layers = nnx.List(linear(a, b, rngs) for a, b in zip(sizes, sizes[1:]))
        self.anchors = nnx.Param(space.sample(rngs(), (components,)).reshape(components, entries))
        # For all components: the centre that they are drawn to, how strongly, and their scales.
        self.shared = zero_linear(features + width, entries + 1 + local.dim, rngs)
        # For each: its shift, its weight and its scales.
        self.each = zero_linear(width, components * (entries + 1 + local.dim), rngs)
        self.units = Units(local.lengths) if any(local.lengths) else None

    @property
    def _first_scale(self) -> float:
        """A third of the components' spacing: wider ones would blur modes together."""
        return 1.15 * self.components ** (-1 / coordinates_of(self.space).dim)

    def _start_at_origin(self, key: PRNGKeyArray) -> None:
        """For points whose coordinates are known to be about standard normal."""
        local = coordinates_of(self.space)
        spread = math.sqrt(max(1 - self._first_scale**2, 0.01))
        v = spread * jax.random.normal(key, (self.components, local.dim))
        self.anchors[...] = local.shift(local.origin(v.dtype), v).reshape(self.anchors.shape)

    def _features(self, context: ArrayLike | None) -> Float[Array, "*batch features"]:
        if (context is None) != (self.context is None):
            raise ValueError(
                f"this model's context is {self.context}, got {type(context).__name__}"
            )
        if self.context is None:
            return jnp.ones(1)
        tokens = self.context.tokens(jnp.asarray(context))
        if self.context.positions:
            return tokens.reshape(*tokens.shape[:-2], math.prod(tokens.shape[-2:]))
        return tokens.mean(-2)

    def _in_units(self, centres: Points, scales: Array) -> tuple[Points, Array]:
        """With lengths as the data have them."""
        if self.units is None:
            return centres, scales
        local = coordinates_of(self.space)
        origin = local.origin(centres.dtype)
        middle, spread = self.units()

        def as_entries(lengths: Float[Array, " dim"]) -> Points:
            return local.shift(origin, lengths) - origin

        is_length = as_entries(jnp.array(local.lengths, centres.dtype)) > 0.5
        stretched = centres * as_entries(spread * jnp.array(local.lengths)) + as_entries(middle)
        return jnp.where(is_length, stretched, centres), scales * spread

    def _components(self, context: ArrayLike | None) -> tuple[Points, Array, Array]:
        """Their centres, scales and weights."""
        features = self._features(context)
        entries = self.anchors.shape[1]
        with jax.default_matmul_precision("highest"):
            hidden = features
            for layer in self.layers:
                hidden = jax.nn.gelu(layer(hidden))
            shared = self.shared(jnp.concatenate([features, hidden], -1))[..., None, :]
            each = self.each(hidden).reshape(*hidden.shape[:-1], self.components, -1)
        target, pull, zoom = jnp.split(shared, [entries, entries + 1], -1)
        shifts, logits, zooms = jnp.split(each, [entries, entries + 1], -1)

        spread = jnp.exp(-jnp.clip(pull, -2, 20))
        centres = target + spread * (self.anchors[...] + 0.2 * shifts)
        centres = self.space.project(centres.reshape(*centres.shape[:-1], *self.space.shape))
        start = self._first_scale
        largest = math.log(max(2 / start, 1))
        scales = self.least_scale + start * jnp.exp(jnp.minimum(0.3 * (zoom + zooms), largest))
        return *self._in_units(centres, scales), jax.nn.softmax(logits[..., 0])

    @jax.jit
    def _mixture(self, context: ArrayLike | None) -> MixtureSameFamily:
        centres, scales, weights = by_rows(MixtureDensity._components, self, context)
        members = StudentT(centres, scales, self.freedom, self.space, diagonal=True)
        return MixtureSameFamily(members, weights)

    def _density(self, context: Any) -> MixtureSameFamily:
        if self.encoder is None:
            return self._mixture(context)
        # Outside `jit`, whose copy of the encoder would keep the updates to its state to itself.
        encoded = self.encoder(context)  # type: ignore[operator]
        head = jax.tree.map(lambda leaf: leaf, self)
        head.encoder = None
        return head._mixture(encoded)

    def __call__(self, context: Any = None) -> MixtureSameFamily:
        """A density for each context."""
        if self.units is not None:
            self.units.require()
        return self._density(context)

    def _coordinates(self, points: ArrayLike) -> Float[Array, "n dim"]:
        def offsets(space: Any, x: Points) -> Array:
            local = coordinates_of(space)
            return local.offset(local.origin(x.dtype), x).reshape(-1, local.dim)

        return by_rows(offsets, self.space, as_points(self.space, points, "points"))

    def measure(self, points: ArrayLike) -> None:
        """Take the centre and the scale of each length from `points`, before training.

        ``train.fit`` with `loss` does this itself, on its first batches. For another loss or loop,
        call it first.
        """
        if self.units is not None:
            self.units.fix(self._coordinates(points))

    def loss(self, batch: tuple[Any, Points], key: PRNGKeyArray | None = None) -> Float[Array, ""]:
        """For ``train.fit``, on ``(contexts, points)``: the mean negative log-likelihood."""
        context, x = batch
        if jnp.shape(x)[1:] != self.space.shape:
            raise ValueError(f"points must have shape (n, *{self.space.shape}), got {jnp.shape(x)}")
        if self.units is not None:
            self.units.observe(self._coordinates(x))
        density = self._density(context)
        if density.batch_shape not in ((), jnp.shape(x)[:1]):
            raise ValueError(f"expected {len(x)} contexts, got batch axes {density.batch_shape}")
        return -density.log_prob(x).mean()
