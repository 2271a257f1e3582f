"""A transformer from sequences of points to sequences of points."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from manijax._core.arrays import at_least, expect, expect_real
from manijax._core.sharding import broadcast, spec_of, with_auto_axes
from manijax._core.watching import Watched
from manijax.nn.block import Block, DType
from manijax.nn.constraints import Constraint, Exponential, set_of, violation
from manijax.nn.linear import linear, zero_linear

Sequences = Float[Array, "*batch_tokens_and_point"]


def _position_code(position: Float[Array, "batch tokens"], width: int) -> Array:
    index = jnp.arange(width)
    rate = (1000.0 ** (-2 * (index // 2) / width)).astype(position.dtype)
    return jnp.sin(position[..., None] * rate + (index % 2).astype(rate.dtype) * (jnp.pi / 2))


def _kept(tokens: Bool[Array, "*batch tokens"], x: Array, otherwise: Array | float) -> Array:
    return jnp.where(jnp.expand_dims(tokens, range(tokens.ndim, x.ndim)), x, otherwise)


def _check(constraints: Sequence[Constraint], depth: int, every_block: bool) -> None:
    for one in constraints:
        if not callable(one) or not hasattr(one, "update_dim"):
            raise TypeError(f"expected a constraint such as Projected(SO3()), got {one!r}")
    count = len(constraints)
    if not count or depth % count:
        raise ValueError(f"depth must be a multiple of the {count} constraints given, got {depth}")
    if count > 1 and not every_block:
        raise ValueError("every_block=False applies one constraint: give one, or leave it out")
    for before, after in itertools.pairwise(constraints):
        if isinstance(after, Exponential) and after.action not in (
            getattr(before, "action", None),
            set_of(before),
        ):
            raise ValueError(
                f"Exponential({after.action}) moves points within its set, and cannot bring them "
                "there: put a Projected of that set before it"
            )


class Transformer(nnx.Module, Watched):
    """Moves each point of a sequence, through ``constraint``. Untrained, it adds nothing.

    Args:
        constraint: ``Projected(set)``, ``Exponential(set)`` or ``Unconstrained(shape)``.
            A list gives a set for each block, or for each equal run of blocks. Inputs then have
            the first one's shape, and outputs the last one's. Where the shape changes, a learned
            linear map carries the point over.
        width, depth, heads: the size of the hidden stream, and the numbers of blocks and heads.
        hidden: the width of the feed-forward layers; twice ``width`` by default.
        dropout: its rate. It applies only in calls that are given a key.
        features: the number of extra inputs for each token.
        causal: each token sees only itself and earlier ones, even if a later one is NaN.
        every_block: move the point after every block, or else only after the last.
        carry_hidden: pass the hidden stream on beside the point. Without it, only the point
            passes from a constraint to the next block, as in the paper's Algorithms 1 and 3.
        dtype: of the blocks' products. Weights, points and constraints stay in float32.
    """

    def __init__(
        self,
        constraint: Constraint | Sequence[Constraint],
        *,
        width: int = 64,
        depth: int = 4,
        heads: int = 4,
        hidden: int | None = None,
        dropout: float = 0.0,
        features: int = 0,
        causal: bool = False,
        every_block: bool = True,
        carry_hidden: bool = True,
        dtype: DType = "float32",
        rngs: nnx.Rngs,
    ) -> None:
        hidden = 2 * width if hidden is None else hidden
        at_least(1, width=width, depth=depth, heads=heads, hidden=hidden)
        at_least(0, features=features)
        listed = isinstance(constraint, Sequence | nnx.List)
        given: Any = constraint if listed else [constraint]
        _check(given, depth, every_block)
        self.constraint: Any = nnx.List(given) if listed else constraint
        self.features = features
        self.causal = causal
        self.dtype = dtype
        self.width = width
        self.depth = depth
        self.heads = heads
        self.hidden = hidden
        self.dropout = dropout
        self.every_block = every_block
        self.carry_hidden = carry_hidden

        stages = self._stages
        sizes = [math.prod(stage.shape) for stage in (stages[0], *stages)]
        self.lifts = nnx.List(
            linear(size + (0 if k and carry_hidden else features), width, rngs)
            for k, size in enumerate(sizes[:-1])
        )
        self.blocks = nnx.List(
            Block(width, heads, hidden, dropout, dtype, rngs=rngs) for _ in range(depth)
        )
        self.norms = nnx.List(nnx.LayerNorm(width, rngs=rngs) for _ in stages)
        self.readouts = nnx.List(zero_linear(width, stage.update_dim, rngs) for stage in stages)
        if changes := [k for k in range(1, len(stages)) if stages[k].shape != stages[k - 1].shape]:
            bridges = {str(k): linear(sizes[k], sizes[k + 1], rngs) for k in changes}
            self.bridges: Any = nnx.Dict(bridges)

    @property
    def _stages(self) -> list[Constraint]:
        """The constraints, in the order of their use."""
        if isinstance(self.constraint, nnx.List):
            return list(self.constraint)
        return [self.constraint] * (self.depth if self.every_block else 1)

    @property
    def has_set(self) -> bool:
        return set_of(self._stages[-1]) is not None

    def __call__(
        self,
        x: Sequences,
        features: Float[Array, "*batch tokens features"] | None = None,
        *,
        mask: Bool[Array, "*batch tokens"] | None = None,
        key: PRNGKeyArray | None = None,
    ) -> Sequences:
        """Map ``x``, of shape ``(*batch, tokens, *point)``, to as many points.

        Tokens where the boolean ``mask`` is false are padding: they may hold anything, reach no
        other token, and come back as they were, or as zeros if the points change shape.
        """
        return self._forward(x, features, mask, key)[0]

    def last_update(
        self,
        x: Sequences,
        features: Float[Array, "*batch tokens features"] | None = None,
        *,
        mask: Bool[Array, "*batch tokens"] | None = None,
        key: PRNGKeyArray | None = None,
    ) -> Float[Array, "*batch tokens update_dim"]:
        """What the last readout hands to the constraint, for losses that need it."""
        return self._forward(x, features, mask, key)[1]

    def _forward(
        self, x: Sequences, features: Array | None, mask: Array | None, key: PRNGKeyArray | None
    ) -> tuple[Sequences, Array]:
        shape = self._stages[0].shape
        x = jnp.asarray(x)
        expect(("tokens", *shape), x=x)
        leading = x.shape[: x.ndim - len(shape)]
        if features is None and not self.features:
            features = jnp.zeros((*leading, 0), x.dtype)
        if features is None or jnp.shape(features) != (*leading, self.features):
            got = None if features is None else jnp.shape(features)
            raise ValueError(f"features must have shape {(*leading, self.features)}, got {got}")
        expect_real(features=features)
        x, features = broadcast(x, features, ndim=(len(shape), 1))
        if mask is not None:
            mask = jnp.asarray(mask)
            if mask.shape != leading:
                raise ValueError(f"mask must have shape {leading}, got {mask.shape}")
            if mask.dtype != bool:
                raise TypeError(f"mask must be boolean, and true at real tokens, got {mask.dtype}")
        spec = spec_of(x)[: len(leading)]
        return with_auto_axes(Transformer._moved, self, x, features, mask, key, spec=spec)

    def _moved(
        self, given: Sequences, features: Array, mask: Array | None, key: PRNGKeyArray | None
    ) -> tuple[Sequences, Array]:
        shape = self._stages[0].shape
        last = self._stages[-1]
        leading = features.shape[:-1]
        grid = (math.prod(leading[:-1]), leading[-1])
        dtype = jnp.result_type(given, float)
        x = given.reshape(*grid, *shape).astype(jnp.promote_types(dtype, jnp.float32))
        extra = features.reshape(*grid, self.features)

        real = jnp.ones(grid, bool)
        sees = None
        position = jnp.arange(grid[1], dtype=x.dtype)[None]
        if mask is not None:
            real = mask.reshape(grid)
            sees = real[:, None]
            position = jnp.cumsum(real, -1, dtype=x.dtype) - 1
        sound = real
        if self.causal:
            earlier = jnp.tri(grid[1], dtype=bool)[None]
            sees = earlier if sees is None else earlier & sees
            # A NaN that went in would reach the past by its gradient, so it goes round the model.
            sound &= jnp.isfinite(x).all(range(2, x.ndim)) & jnp.isfinite(extra).all(-1)

        code = _position_code(position, self.width)
        x, update = self._run(_kept(sound, x, 0), _kept(sound, extra, 0), code, sees, key)
        if self.causal:
            past = jnp.cumsum(real & ~sound, -1) == 0
            x = _kept(past, x, jnp.nan)
            update = _kept(past, update, jnp.nan)
        if self.watcher:
            self.watcher(violation(last, x), real)
        x = x.reshape(*leading, *last.shape).astype(dtype)
        if mask is not None:
            x = _kept(mask, x, given if last.shape == shape else 0)
        return x, update.reshape(*leading, last.update_dim)

    def _run(
        self, x: Array, extra: Array, code: Array, sees: Array | None, key: PRNGKeyArray | None
    ) -> tuple[Array, Array]:
        per_stage = self.depth // len(self.lifts)
        h = code
        parts = zip(self.lifts, self.norms, self.readouts, self._stages)
        for stage, (lift, norm, readout, constraint) in enumerate(parts):
            flat = x.reshape(*x.shape[:2], math.prod(x.shape[2:]))
            if stage and self.carry_hidden:
                h = h + lift(flat)
            else:
                h = code + lift(jnp.concatenate([flat, extra], -1))
            for k in range(stage * per_stage, (stage + 1) * per_stage):
                h = self.blocks[k](h, sees, None if key is None else jax.random.fold_in(key, k))
            update = readout(norm(h))
            if x.shape[2:] != tuple(constraint.shape):
                x = self.bridges[str(stage)](flat).reshape(*x.shape[:2], *constraint.shape)
            x = constraint(x, update)
        return x, update
