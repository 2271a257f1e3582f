"""What a density is given: numbers and categories, as one row of values."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from manijax import nn
from manijax._core.arrays import AnyArray

Values = Float[Array, "*batch columns"]


@dataclass(frozen=True)
class Columns:
    """A network's context, and the simple methods' view of one.

    Attributes:
        sizes: for each column, how many categories it has, or 0 for a number.
        source: the context that the caller passes, where that is not the values themselves.
    """

    sizes: tuple[int, ...] = ()
    source: nn.Category | nn.Features | None = None
    positions = 0

    @staticmethod
    def of(source: nn.Category | nn.Features | None) -> "Columns":
        if isinstance(source, nn.Features):
            return Columns((0,) * source.size, source)
        return Columns((source.size,) if source else (), source)

    @property
    def numbers(self) -> list[int]:
        return [k for k, size in enumerate(self.sizes) if not size]

    @property
    def size(self) -> int:
        return sum(size or 1 for size in self.sizes)

    def values(self, context: ArrayLike | None) -> Values:
        """Each category's place, and each number at a scale of about 1."""
        if context is None:
            return jnp.zeros(0)
        context = jnp.asarray(context)
        if isinstance(self.source, nn.Category):
            known = (context >= 0) & (context < self.source.size)
            return jnp.where(known, context, jnp.nan)[..., None]
        return self.source.tokens(context)[..., 0, :] if self.source else context

    def context(self, values: Float[np.ndarray, "n columns"]) -> np.ndarray | None:
        """The inverse of `values`."""
        if isinstance(self.source, nn.Category):
            return values[:, 0].astype(np.int32)
        if self.source:
            return np.asarray(values * np.array(self.source.scale) + self.source.mean, np.float32)
        return values if self.sizes else None

    def spread(self, values: Float[AnyArray, "*batch columns"]) -> Float[Array, "*batch size"]:
        """With a 0 or a 1 for each category. NumPy's arrays stay NumPy's."""
        columns = np.repeat(np.arange(len(self.sizes)), [size or 1 for size in self.sizes])
        codes = np.array([c for size in self.sizes for c in range(size) or [-1]], int)
        own = values[..., columns]
        return own.__array_namespace__().where(codes < 0, own, (own == codes) + 0 * own)

    def tokens(self, context: Array) -> Float[Array, "*batch 1 size"]:
        gains = np.repeat(np.sqrt(np.maximum(self.sizes, 1)), np.maximum(self.sizes, 1))
        return (self.spread(context) * gains.astype(np.float32))[..., None, :]

    def unlike(self, a: jax.Array | np.ndarray, b: jax.Array | np.ndarray) -> list[Array]:
        """For each column: half the squared difference of two numbers, or 1 for two categories."""
        gaps = [a[..., k] - b[..., k] for k in range(len(self.sizes))]
        return [(g != 0) + 0 * g if size else g * g / 2 for g, size in zip(gaps, self.sizes)]  # type: ignore[misc]
