"""IPDF (Murphy et al. 2021), for comparison: a score for each rotation, normalised on a grid."""

import functools
import math

import jax
import jax.numpy as jnp
from flax import nnx
from jax import lax
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from manijax._core.arrays import at_least, expect, matmul
from manijax._core.sharding import replicated
from manijax.density import rotation_grid
from manijax.geometry import SO3, so3
from manijax.nn.block import DType
from manijax.nn.contexts import Context, Trunk
from manijax.nn.entries import waves
from manijax.nn.linear import linear

Rotations = Float[Array, "*batch 3 3"]
_CHUNK = 4608


class IPDF(nnx.Module):
    """A ReLU network of four layers of ``hidden`` scores a rotation, given the context's features.

    The features come from the same trunk as a ``DensityModel``'s, where the paper has a ResNet.
    Methods take contexts with one batch axis. A grid of ``level`` has ``72 * 8**level`` rotations,
    and is scored in chunks.
    """

    def __init__(
        self,
        context: Context,
        *,
        width: int = 64,
        depth: int = 3,
        heads: int = 4,
        dropout: float = 0.0,
        hidden: int = 256,
        negatives: int = 4095,
        dtype: DType = "float32",
        rngs: nnx.Rngs,
    ) -> None:
        at_least(1, hidden=hidden, negatives=negatives)
        self.context = context
        self.hidden = hidden
        self.negatives = negatives
        self.dtype = dtype
        self.width = width
        self.depth = depth
        self.heads = heads
        self.dropout = dropout
        self.trunk = Trunk(context, width, depth, heads, dropout, dtype, rngs)
        self.features, self.query = (linear(n, hidden, rngs) for n in (width, 54))
        self.layers = nnx.List(linear(hidden, n, rngs) for n in (hidden, hidden, hidden, 1))

    def _encode(self, context: ArrayLike, key: PRNGKeyArray | None = None) -> Array:
        opening = self.trunk.opening(context)
        if opening.ndim != 3:
            raise ValueError(f"contexts must have one batch axis, got {opening.shape[:-2]}")
        return self.features(self.trunk.norm(self.trunk(opening, key)[0]))

    def _score(self, features: Float[Array, "*#batch hidden"], r: Rotations) -> Array:
        # Half the angle, or the entries -1 and 1 would have the same code.
        h = features + self.query(waves(r.reshape(*r.shape[:-2], 9) / 2, 3))
        for layer in self.layers:
            h = layer(jax.nn.relu(h))
        return h[..., 0]

    def _on_grid(self, features: Array, grid: Rotations, turn: Rotations | None = None) -> Array:
        def score(r: Rotations) -> Array:
            return self._score(features, r if turn is None else matmul(r, turn))

        return lax.map(score, grid.reshape(-1, min(len(grid), _CHUNK), 3, 3)).ravel()

    @replicated
    def loss(
        self, batch: tuple[ArrayLike, Rotations], key: PRNGKeyArray | None = None
    ) -> Float[Array, ""]:
        """For ``train.fit``: minus the log-likelihood, normalised over uniform negatives."""
        context, r = batch
        expect((3, 3), r=r)
        keys = (None, jax.random.key(0)) if key is None else jax.random.split(key)
        features = self._encode(context, keys[0])
        others = self._score(features[:, None], SO3().sample(keys[1], (self.negatives,))[None])
        scores = jnp.concatenate([self._score(features, r)[:, None], others], 1)
        return math.log(math.pi**2 / scores.shape[1]) - jax.nn.log_softmax(scores)[:, 0].mean()

    @functools.partial(jax.jit, static_argnames="level")
    @replicated
    def log_prob(self, context: ArrayLike, r: Rotations, level: int = 5) -> Float[Array, " batch"]:
        """As published: on a grid turned to contain ``r``, which flatters a sharp density."""
        expect((3, 3), r=r)
        grid = rotation_grid(level)

        def one(pair: tuple[Array, Rotations]) -> Array:
            scores = self._on_grid(pair[0], grid, matmul(grid[0].T, pair[1]))
            return jax.nn.log_softmax(scores)[0] - math.log(math.pi**2 / len(grid))

        return lax.map(one, (self._encode(context), r))

    @functools.partial(jax.jit, static_argnames=("count", "level"))
    @replicated
    def sample(
        self, key: PRNGKeyArray, context: ArrayLike, count: int, level: int = 5
    ) -> Rotations:
        """Rotations of the grid, of shape (count, batch, 3, 3)."""
        grid = rotation_grid(level)
        features = self._encode(context)

        def one(pair: tuple[Array, PRNGKeyArray]) -> Rotations:
            weights = jax.nn.softmax(self._on_grid(pair[0], grid))
            return jax.random.choice(pair[1], grid, (count,), p=weights)

        return lax.map(one, (features, jax.random.split(key, len(features)))).swapaxes(0, 1)

    @functools.partial(jax.jit, static_argnames="level")
    @replicated
    def mode(self, context: ArrayLike, level: int = 3) -> Rotations:
        """The best rotation of the grid, refined by ever finer searches around it."""
        grid = rotation_grid(level)
        axis = jnp.linspace(-1, 1, 5)
        nearby = jnp.stack(jnp.meshgrid(axis, axis, axis), -1).reshape(-1, 3)

        def one(features: Array) -> Rotations:
            def refine(r: Rotations, radius: Array) -> tuple[Rotations, None]:
                options = so3.exp_step(r, nearby, radius)
                return options[jnp.argmax(self._score(features, options))], None

            start = grid[jnp.argmax(self._on_grid(features, grid))]
            return lax.scan(refine, start, 0.5 ** jnp.arange(level, level + 8))[0]

        return lax.map(one, self._encode(context))
