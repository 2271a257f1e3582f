"""What a density is given: numbers and categories, as one row of values."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from manijax._core.arrays import AnyArray

Values = Float[AnyArray, "*batch columns"]


def as_values(context: ArrayLike | None) -> Float[Array, "*batch columns"]:
    """No context is a row with no columns."""
    return jnp.zeros(0) if context is None else jnp.asarray(context)


@dataclass(frozen=True)
class Covariates:
    """Columns of categories, counted from 0, and of numbers, at a scale of about 1.

    It is also a context for ``nn.DensityModel``.

    Attributes:
        sizes: for each column, how many categories it has, or 0 for a number.
    """

    sizes: tuple[int, ...] = ()
    positions = 0

    @property
    def numbers(self) -> list[int]:
        """The columns that hold numbers."""
        return [k for k, size in enumerate(self.sizes) if not size]

    @property
    def _widths(self) -> list[int]:
        return [size or 1 for size in self.sizes]

    @property
    def size(self) -> int:
        return sum(self._widths)

    @property
    def number_places(self) -> Int[np.ndarray, " numbers"]:
        """Where the numbers stand in `one_hot`."""
        return np.cumsum([0, *self._widths])[self.numbers]

    def kinds(self, values: Float[np.ndarray, "n columns"]) -> Int[np.ndarray, " n"]:
        """Each row's combination of categories, from 0."""
        codes = np.c_[np.delete(values, self.numbers, 1), np.zeros(len(values))]
        return np.unique(codes, axis=0, return_inverse=True)[1]

    def one_hot(self, values: Values) -> Float[AnyArray, "*batch size"]:
        """With a 0 or a 1 for each category. NumPy's arrays stay NumPy's, and NaN stays NaN."""
        columns = np.repeat(np.arange(len(self.sizes)), self._widths)
        codes = np.array([code for size in self.sizes for code in range(size) or [-1]], int)
        own = values[..., columns]
        return own.__array_namespace__().where(codes < 0, own, (own == codes) + 0 * own)

    def tokens(self, context: Array) -> Float[Array, "*batch 1 size"]:
        """What a network reads."""
        gains = np.repeat(np.sqrt(self._widths), self._widths).astype(np.float32)
        return jnp.multiply(self.one_hot(context), gains)[..., None, :]

    def distances(self, a: Values, b: Values) -> list[Float[AnyArray, "*batch"]]:
        """For each column: half the squared difference of two numbers, or 1 for two categories."""
        found = []
        for k, size in enumerate(self.sizes):
            gap = a[..., k] - b[..., k]
            found.append((gap != 0) + 0 * gap if size else gap * gap / 2)
        return found
