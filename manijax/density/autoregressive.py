"""A chart times a conditional, with parameters from any network: scoring, sampling, searching."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from manijax._core.arrays import at_least, expect
from manijax.density.protocols import Chart, Conditional
from manijax.density.units import Space
from manijax.geometry.protocols import Points, Scalars

Network = Callable[
    [Int[Array, "contexts queries"], Float[Array, "contexts queries k"]],
    Float[Array, "contexts queries k+1 size"],
]

# Queries run in chunks of about this many parameters, so that memory does not grow with them.
_CHUNK = 2**22


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Distribution:
    """One distribution for each of a batch of contexts. A ``DensityModel`` returns it.

    As in distrax, arrays of points have shape ``(*sample_shape, *batch_shape, *point)``.

    Attributes:
        network: a pytree. ``network(sheet, earlier)`` gives the parameters of coordinates 0 to k,
            each from the sheet and the coordinates before it.
    """

    network: Network
    sheet_logits: Float[Array, "contexts sheets"]
    chart: Chart = field(metadata={"static": True})
    conditional: Conditional = field(metadata={"static": True})
    batch_shape: tuple[int, ...] = field(metadata={"static": True})

    @property
    def manifold(self) -> Space:
        return self.chart.manifold

    def _by_chunks(self, function: Callable[..., Array], rows: Array, *key: PRNGKeyArray) -> Array:
        """``function`` over ``rows``, of shape (queries, contexts, ...), contexts first inside."""
        if any(map(jax.export.is_symbolic_dim, rows.shape)):
            return function(rows.swapaxes(0, 1), *key).swapaxes(0, 1)
        queries = len(rows)
        most = _CHUNK // (rows.shape[1] * max(self.conditional.size, 1024) or 1)
        chunks = max(-(-queries // max(most, 1)), 1)
        size = -(-queries // chunks)
        padded = jnp.concatenate([rows, jnp.repeat(rows[-1:], chunks * size - queries, 0)])
        inputs = padded.reshape(chunks, size, *rows.shape[1:]).swapaxes(1, 2)
        keys = [jax.random.split(k, chunks) for k in key]
        result = lax.map(lambda given: function(*given), (inputs, *keys)).swapaxes(1, 2)
        return result.reshape(chunks * size, *result.shape[2:])[:queries]

    @jax.jit
    def log_prob(self, x: Points) -> Scalars:
        """The log-density of points, whose leading axes broadcast with ``batch_shape``."""
        point, x = self.manifold.shape, jnp.asarray(x)
        expect(point, x=x)
        shape = jnp.broadcast_shapes(x.shape[: x.ndim - len(point)], self.batch_shape)
        queries = shape[: len(shape) - len(self.batch_shape)]
        if shape[len(queries) :] != self.batch_shape:
            wanted = f"(..., *{self.batch_shape}, *{point})"
            raise ValueError(f"x must have shape {wanted}, got {x.shape}")

        def score(x: Points) -> Scalars:
            at = self.chart.locate(x)
            parameters = self.network(at.sheet, at.values[..., :-1])
            sheet = jnp.take_along_axis(jax.nn.log_softmax(self.sheet_logits), at.sheet, 1)
            coordinates = self.conditional.log_prob(parameters, at.values, at.limits).sum(-1)
            return sheet + coordinates + at.log_jacobian

        x = jnp.broadcast_to(x.astype(jnp.promote_types(x.dtype, jnp.float32)), (*shape, *point))
        rows = x.reshape(math.prod(queries), self.sheet_logits.shape[0], *point)
        return self._by_chunks(score, rows).reshape(shape)

    @functools.partial(jax.jit, static_argnames="shape")
    def sample(self, key: PRNGKeyArray, shape: tuple[int, ...] = ()) -> Points:
        """Independent points. Each coordinate is drawn once, with no rejection."""

        def draw(blank: Array, key: PRNGKeyArray) -> Points:
            first, *keys = jax.random.split(key, 1 + self.chart.dim)
            sheet = jax.random.categorical(first, self.sheet_logits[:, None], shape=blank.shape)
            values = jnp.zeros((*blank.shape, 0), blank.dtype)
            for step_key in keys:
                value = self.conditional.sample(step_key, *self._next(sheet, values))
                values = jnp.concatenate([values, value[..., None]], -1)
            return self.chart.point(sheet, values)

        count = shape if isinstance(shape, tuple) else (shape,)
        blank = jnp.zeros((math.prod(count), self.sheet_logits.shape[0]), self.sheet_logits.dtype)
        return self._by_chunks(draw, blank, key).reshape(
            *count, *self.batch_shape, *self.manifold.shape
        )

    def _next(self, sheet: Array, values: Array) -> tuple[Array, Array]:
        return self.network(sheet, values)[:, :, -1], self.chart.next_limit(values)

    @functools.partial(jax.jit, static_argnames=("k", "beams"))
    def top_k(self, k: int, beams: int | None = None) -> tuple[Points, Float[Array, "k *batch"]]:
        """The k best points that a search of ``beams`` (``4 * k``) finds, and their log-scores.

        With `Bins` they are the centres of cells, and the cells' probabilities. With `Logistics`
        they are peaks, and the coordinates' density there. Past the last one, scores are -inf.
        """
        beams = 4 * k if beams is None else beams
        at_least(1, k=k)
        at_least(k, beams=beams)
        score, sheet = lax.top_k(
            jax.nn.log_softmax(self.sheet_logits), min(beams, self.chart.sheets)
        )
        values = jnp.zeros((*sheet.shape, 0), score.dtype)
        for _ in range(self.chart.dim):
            options, gains = self.conditional.best(*self._next(sheet, values), beams)
            totals = (score[..., None] + gains).reshape(score.shape[0], -1)
            score, chosen = lax.top_k(totals, min(beams, totals.shape[1]))
            parent = chosen // options.shape[-1]
            sheet = jnp.take_along_axis(sheet, parent, 1)
            value = jnp.take_along_axis(options.reshape(totals.shape), chosen, 1)
            values = jnp.take_along_axis(values, parent[..., None], 1)
            values = jnp.concatenate([values, value[..., None]], -1)
        if score.shape[1] < k:
            raise ValueError(f"k must be at most {score.shape[1]}, got {k}")
        found: Any = self.chart.point(sheet, values), score
        points, score = (
            a[:, :k].swapaxes(0, 1).reshape(k, *self.batch_shape, *a.shape[2:]) for a in found
        )
        return points, score

    def mode(self, beams: int = 8) -> Points:
        """The first of `top_k`. One beam is a greedy search."""
        return self.top_k(1, beams)[0][0]
