"""Many mixtures of Student-t peaks, of several sizes, fitted to each fold and averaged.

One mixture depends much on where its fit started, and their average does not. Given a context,
each peak counts by how usual that context is among its own rows, and moves in line with the
context's numbers. So the smallest mixture, of one peak, is a ridge regression with heavy tails.
"""

import functools
from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from manijax.density import Density, StudentT
from manijax.geometry import coordinates_of
from manijax.tables.columns import Columns, Values
from manijax.tables.components import Components
from manijax.tables.symmetries import Symmetry

exact = functools.partial(jnp.einsum, precision="highest")


class Peaks(NamedTuple):
    """Each peak's law of points, and its law of contexts."""

    centre: Float[Array, "k *point"]
    scale: Float[Array, "k dim dim"]
    freedom: Float[Array, " k"]
    slope: Float[Array, "k numbers dim"]
    log_weight: Float[Array, " k"]
    # A number's mean, or a category's chance; and each number's variance.
    usual: Float[Array, "k size"]
    variance: Float[Array, "k numbers"]


def number_places(columns: Columns) -> Int[np.ndarray, " numbers"]:
    """Where the numbers stand among `Columns.spread`."""
    return np.cumsum([0, *(size or 1 for size in columns.sizes)])[columns.numbers]


def gates(
    peaks: Peaks, columns: Columns, values: Values
) -> tuple[Float[Array, "*batch k"], Float[Array, "*batch k numbers"]]:
    """Each peak's log-weight with that of the context, and the numbers less the peak's means."""
    spread, places = columns.spread(values), number_places(columns)
    gaps = spread[..., None, places] - peaks.usual[:, places]
    logits = -jnp.sum(3 * jnp.log1p(gaps**2 / peaks.variance / 3) + jnp.log(peaks.variance) / 2, -1)
    codes = np.setdiff1d(np.arange(columns.size), places)
    logits += exact("...c,kc->...k", spread[..., codes], jnp.log(peaks.usual[:, codes]))
    return peaks.log_weight + logits, gaps


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Students:
    """``members`` says which mixture each peak is of, and ``shares`` weighs the mixtures."""

    peaks: tuple[Array, ...]
    members: Int[Array, " k"]
    shares: Float[Array, " members"]
    columns: Columns = field(metadata={"static": True})
    symmetry: Symmetry = field(metadata={"static": True})

    def parts(self, values: Values) -> tuple[StudentT, Float[Array, "*batch k"]]:
        """The peaks, and their log-weights up to a constant for each mixture."""
        peaks, space = Peaks(*self.peaks), self.symmetry.space
        logits, gaps = gates(peaks, self.columns, values)
        centre = peaks.centre
        if self.columns.numbers:
            centre = coordinates_of(space).shift(
                centre, exact("...kn,knd->...kd", gaps, peaks.slope)
            )
        return StudentT(centre, peaks.scale, peaks.freedom, space), logits

    @jax.jit
    def __call__(self, context: ArrayLike | None = None) -> Density:
        parts, logits = self.parts(self.columns.values(context))
        weights = within(logits, self.members, len(self.shares))[0] * self.shares[self.members]
        return self.symmetry.of(Components(parts, weights))


def within(
    logits: Float[Array, "*batch k"], members: Int[Array, " k"], count: int
) -> tuple[Float[Array, "*batch k"], Float[Array, "*batch members"]]:
    """The softmax among each mixture's own peaks, and the logarithm of what it divides by."""
    logits = jnp.moveaxis(logits, -1, 0)
    top = jax.lax.stop_gradient(jax.ops.segment_max(logits, members, count, True))
    terms = jnp.exp(logits - top[members])
    total = jax.ops.segment_sum(terms, members, count, True)
    return jnp.moveaxis(terms / total[members], 0, -1), jnp.moveaxis(top + jnp.log(total), 0, -1)
