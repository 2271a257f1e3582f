"""AQuaMaM (Alcorn): a transformer that reads a context, then writes a point's coordinates."""

import math

import jax
import jax.numpy as jnp
from flax import nnx
from jax.tree_util import Partial
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from manijax._core.arrays import at_least
from manijax.density import CubeChart, Distribution, Logistics
from manijax.density.protocols import Chart, Conditional
from manijax.density.units import Space
from manijax.geometry.protocols import Points
from manijax.nn.block import DType, Memory
from manijax.nn.contexts import Category, Context, Trunk
from manijax.nn.linear import linear, zero_linear

# TF32 would move a mean by more than a sharp density's width. A bfloat16 block is not affected.
_exact = jax.default_matmul_precision


def waves(x: Float[Array, "*batch n"], frequencies: int) -> Float[Array, "*batch 2*n*frequencies"]:
    """``sin`` and ``cos`` of ``2**k π x``."""
    angles = x[..., None] * (jnp.pi * 2.0 ** jnp.arange(frequencies, dtype=x.dtype))
    angles = angles.reshape(*x.shape[:-1], x.shape[-1] * frequencies)
    return jnp.concatenate([jnp.sin(angles), jnp.cos(angles)], -1)


class _CoordinateToken(nnx.Module):
    def __init__(self, width: int, frequencies: int, rngs: nnx.Rngs) -> None:
        self.frequencies = frequencies
        sizes = 1 + 2 * frequencies, max(width // 4, 1), max(width // 2, 1), width
        self.layers = nnx.List(linear(a, b, rngs) for a, b in zip(sizes, sizes[1:]))
        self.place = nnx.Param(0.5 * jax.random.normal(rngs(), (width,)))

    def __call__(self, value: Float[Array, "*batch 1"]) -> Float[Array, "*batch width"]:
        h = self.layers[0](jnp.concatenate([value, waves(value, self.frequencies)], -1))
        for layer in self.layers[1:]:
            h = layer(jax.nn.gelu(h))
        return h + self.place[...]


class DensityModel(nnx.Module):
    """A density on rotations or on directions, given a context. Untrained, it is nearly uniform.

    The context's tokens and a start token see each other. The sheet and the coordinates follow,
    each seeing only what is before it. One output layer serves all coordinates.

    Args:
        chart: ``SO3()`` or ``Sphere(3)``, for their `CubeChart`; or another chart.
        context: ``Image(...)``, ``Category(n)``, ``Features(n)``, ``Tokens(n)``, or None.
        conditional: ``Logistics()`` by default, with a stride of 0.02 for a category or no context.
            The paper has ``Bins(500)`` on a `BallChart`.
        frequencies: how many octaves of waves encode a coordinate for the later ones.
        dropout: its rate. It applies only in `loss`, when that is given a key.
        dtype: of the blocks' products. Weights and densities stay in float32.
    """

    def __init__(
        self,
        chart: Space | Chart,
        context: Context | None = None,
        *,
        conditional: Conditional | None = None,
        width: int = 64,
        depth: int = 3,
        heads: int = 4,
        frequencies: int = 6,
        dropout: float = 0.0,
        dtype: DType = "float32",
        rngs: nnx.Rngs,
    ) -> None:
        at_least(0, frequencies=frequencies)
        chart = chart if isinstance(chart, Chart) else CubeChart(chart)
        fixed = context is None or isinstance(context, Category)
        conditional = conditional or Logistics(stride=0.02 if fixed else 1.0)
        self.chart, self.conditional, self.context = chart, conditional, context
        self.frequencies, self.dtype = frequencies, dtype
        self.width, self.depth, self.heads, self.dropout = width, depth, heads, dropout
        self.trunk = Trunk(context, width, depth, heads, dropout, dtype, rngs)
        self.coordinates = nnx.List(
            _CoordinateToken(width, frequencies, rngs) for _ in range(chart.dim - 1)
        )
        several = chart.sheets > 1
        self.sheet_token = linear(chart.sheets, width, rngs) if several else None
        self.sheet_output = zero_linear(width, chart.sheets, rngs) if several else None
        self.output = zero_linear(width, conditional.size, rngs)

    def _following(self, sheet: Int[Array, "*batch"], earlier: Float[Array, "*batch k"]) -> Array:
        """The tokens after the start token, on the last axis but one."""
        tokens = [self.coordinates[k](earlier[..., k, None]) for k in range(earlier.shape[-1])]
        if self.sheet_token is not None:
            tokens.insert(0, self.sheet_token(jax.nn.one_hot(sheet, self.chart.sheets)))
        return jnp.stack(tokens, -2)

    def _sheet_logits(self, start: Float[Array, "batch width"]) -> Float[Array, "batch sheets"]:
        return 0 * start[:, :1] if self.sheet_output is None else self.sheet_output(start)

    @_exact("highest")
    def _after_context(
        self, start: Array, memories: list[Memory], sheet: Array, earlier: Array
    ) -> Float[Array, "contexts queries k+1 size"]:
        outputs = [jnp.broadcast_to(start[:, None, None], (*sheet.shape, 1, self.width))]
        if earlier.shape[-1] or self.sheet_token is not None:
            h = self._following(sheet, earlier)
            for block, memory in zip(self.trunk.blocks, memories):
                h = block.extend(h, memory)
            outputs.append(self.trunk.norm(h))
        return self.output(jnp.concatenate(outputs, 2)[:, :, -1 - earlier.shape[-1] :])

    @jax.jit
    @_exact("highest")
    def __call__(self, context: ArrayLike | None = None) -> Distribution:
        """Encode each context once. All later queries, samples and beams share the result."""
        opening = self.trunk.opening(context)
        batch = opening.shape[:-2]
        h, memories = self.trunk(opening.reshape(math.prod(batch), *opening.shape[-2:]), keep=1)
        network = Partial(DensityModel._after_context, self, h[:, 0], memories)
        return Distribution(
            network, self._sheet_logits(h[:, 0]), self.chart, self.conditional, batch
        )

    @_exact("highest")
    def full_pass(
        self,
        context: ArrayLike | None,
        sheet: Array,
        values: Array,
        key: PRNGKeyArray | None = None,
    ) -> tuple[Float[Array, "batch sheets"], Float[Array, "batch dim size"]]:
        """The sheet's logits and each coordinate's parameters, for one located point a context."""
        opening, following = self.trunk.opening(context), self._following(sheet, values[:, :-1])
        if opening.shape[:-2] not in ((), sheet.shape):
            raise ValueError(f"expected {len(sheet)} contexts, got batch axes {opening.shape[:-2]}")
        opening = jnp.broadcast_to(opening, (len(sheet), *opening.shape[-2:]))
        h = jnp.concatenate([opening, following], 1)
        sees = jnp.tri(h.shape[1], dtype=bool).at[:, : opening.shape[1]].set(True)
        h, _ = self.trunk(h, 1 + following.shape[1], sees[None], key)
        return self._sheet_logits(h[:, 0]), self.output(h[:, -self.chart.dim :])

    def loss(
        self, batch: tuple[ArrayLike | None, Points], key: PRNGKeyArray | None = None
    ) -> Float[Array, ""]:
        """For ``train.fit``, on ``(contexts, points)``: the mean negative log-likelihood, less the
        terms that no weight changes. It is finite even where the density is 0."""
        context, x = batch
        if jnp.shape(x)[1:] != (point := self.chart.manifold.shape):
            raise ValueError(f"points must have shape (n, *{point}), got {jnp.shape(x)}")
        at = self.chart.locate(x)
        logits, parameters = self.full_pass(context, at.sheet, at.values, key)
        sheet = jnp.take_along_axis(jax.nn.log_softmax(logits), at.sheet[:, None], 1)[:, 0]
        return jnp.mean(self.conditional.loss(parameters, at.values, at.limits).sum(-1) - sheet)
