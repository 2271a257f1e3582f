"""A table's density, with the names and the scores that explain it."""

import functools
import itertools
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import pandas as pd
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from manijax._core.arrays import at_least
from manijax._core.batches import in_batches
from manijax.density import Density
from manijax.density.estimators.checks import points_on
from manijax.density.estimators.dependence import row_keys
from manijax.density.estimators.resampling import by_weight
from manijax.density.estimators.sample import Scores
from manijax.density.estimators.symmetry import AXIS
from manijax.evaluation import conformal_rank
from manijax.tables.encoding import CovariateEncoder, Named, Values
from manijax.tables.held_out import HeldOut
from manijax.tables.stacking import Stack

Points = Float[np.ndarray, "n *point"]
_BATCH = 128
_SAMPLE_BATCH = 4096
_EXAMPLES = 5000
# Where numbers are given, each held-out row costs samples of its own, so only so many calibrate.
_CALIBRATION_ROWS = 2000


@jax.jit
def _log_prob(stack: Stack, x: Array, context: Array | None) -> Float[Array, " n"]:
    return stack(context).log_prob(x)


@functools.partial(jax.jit, static_argnames="shape")
def _sample(
    stack: Stack, context: Array | None, key: PRNGKeyArray, shape: tuple[int, ...]
) -> Array:
    return stack(context).sample(key, shape)


@functools.partial(jax.jit, static_argnames="count")
def _sample_scores(stack: Stack, count: int, contexts: Array) -> Float[Array, "contexts count"]:
    density = stack(contexts)
    return density.log_prob(density.sample(jax.random.key(0), (count,))).T


@dataclass(frozen=True, eq=False)
class TableModel:
    """What `fit` returns. ``given`` maps each name to one value, or to one for each row.

    Attributes:
        comparison: for each method, and last for their mixture, the mean ``log_prob`` of held-out
            rows, and the method's ``weight`` in the mixture.
        notes: what a reader of those scores should know.
        layout: how a file's columns became points, if they came from a file.
    """

    stack: Stack
    encoder: CovariateEncoder
    held_out: HeldOut
    rows: int
    comparison: Mapping[str, Mapping[str, float]]
    notes: tuple[str, ...]
    layout: Mapping[str, Any] | None = None

    @property
    def space(self) -> Any:
        return self.stack.symmetry.space

    @property
    def symmetry(self) -> str | None:
        """The group's name, or else "axis" if some direction has no sign."""
        names = [name for name in self.stack.symmetry.names if name]
        groups = [name for name in names if name != AXIS]
        return next(iter(groups or names), None)

    @property
    def given(self) -> Mapping[str, tuple[str, ...] | None]:
        """Each name's categories, or None for a number."""
        return self.encoder.categories

    @property
    def about(self) -> dict[str, Any]:
        given = {name: list(known) if known else "a number" for name, known in self.given.items()}
        facts = {
            "space": repr(self.space),
            "symmetry": self.symmetry,
            "given": given,
            "rows": self.rows,
            "held_out": self.comparison,
            "notes": list(self.notes),
        }
        return {name: fact for name, fact in facts.items() if fact}

    @property
    def examples(self) -> tuple[Points, dict[str, np.ndarray]]:
        """Up to 5,000 of the kernel estimate's rows, drawn by weight, and their given values.

        A model with no kernel estimate holds no rows.
        """
        kernels = self.stack.kernels
        if kernels is None:
            nothing = np.zeros((0, len(self.given)))
            return np.zeros((0, *self.space.shape), np.float32), self.encoder.named(nothing)
        points, values, weights = jax.device_get((kernels.points, kernels.values, kernels.weights))
        _, first, rows = np.unique(row_keys(points, values), True, True)
        count = min(len(first), _EXAMPLES)
        drawn = first[by_weight(np.bincount(rows, weights), count, np.random.default_rng(0))]
        return points[drawn], self.encoder.named(values[drawn])

    def density(self, given: Named | None = None) -> Density:
        """The density for one value of each name; or a batch, for several of each."""
        sizes = {np.size(value) for value in (given or {}).values() if np.ndim(value)}
        values = self.encoder.values(given, max(sizes, default=1))
        return self.stack(self._context(values if sizes else values[0]))

    def _context(self, values: np.ndarray) -> Any:
        return values if self.given else None

    def _scores(self, x: Points, values: Values) -> Scores:
        # Without contexts, a batch takes no more memory for being large.
        size = _BATCH if self.given or len(x) < 8 * _BATCH else 8 * _BATCH
        score = functools.partial(_log_prob, self.stack)
        return np.asarray(in_batches(score, x, self._context(values), size=size), float)

    def log_prob(self, points: ArrayLike, given: Named | None = None) -> Scores:
        """Each row's log-density in nats. A point that is not finite gives NaN."""
        x = points_on(self.space, points)
        return self._scores(x, self.encoder.values(given, len(x)))

    def credibility(
        self, points: ArrayLike, given: Named | None = None, *, log_prob: Scores | None = None
    ) -> Scores:
        """For each row, the share of rows that lie where the density is higher: near 1 is rare.

        It is 1 minus a conformal p-value, counted on the held-out rows, so about 1% of new rows
        exceed 0.99. A row that a kernel stands on would vouch for itself, so it is judged by its
        held-out score. ``log_prob`` spares scoring the rows again.
        """
        x = points_on(self.space, points)
        values = self.encoder.values(given, len(x))
        scores = self._scores(x, values) if log_prob is None else np.asarray(log_prob, float)
        if scores.shape != x.shape[:1]:
            raise ValueError(f"log_prob must have shape {x.shape[:1]}, got {scores.shape}")
        own_scores = self.held_out.scores_of(x, values)
        is_known = ~np.isnan(own_scores)
        if is_known.any():
            message = "%d of %d rows are also in the training table, which flatters their log_prob"
            logging.getLogger("manijax").warning(message, is_known.sum(), len(x))
        scores = np.where(is_known, own_scores, scores)

        rng = np.random.default_rng(0)
        some = rng.permutation(np.size(self.held_out.scores))
        if self.encoder.covariates.numbers:
            some = some[:_CALIBRATION_ROWS]
        rarity = self._rarity(
            np.r_[np.asarray(self.held_out.scores)[some], scores],
            np.r_[self.held_out.values(rng)[some], values],
        )
        held, rarity = np.split(rarity, [len(some)])
        weights = np.asarray(self.held_out.weights)[some]
        # A known row is among the held-out ones, and the rarest could never pass itself.
        others = np.argsort(held)[:-1]
        among_others = conformal_rank(held[others], rarity, weights=weights[others])
        return np.where(is_known, among_others, conformal_rank(held, rarity, weights=weights))

    def _rarity(self, scores: Scores, values: Values) -> Scores:
        """What puts rows of different contexts in one order: the share of their own density's
        samples that score higher, and past the lowest of those, the nats that they fall short."""
        if not self.given:
            return -scores
        _, first, contexts = np.unique(row_keys(values), True, True)
        are_many = self.encoder.covariates.numbers or len(first) > 200
        count = 32 if are_many else 1024
        score = functools.partial(_sample_scores, self.stack, count)
        costs = np.sort(-in_batches(score, values[first], size=1024 // count), 1)
        rarity = np.maximum(-scores - costs[contexts, -1], 0)
        for context, rows in pd.Series(contexts).groupby(contexts).indices.items():
            rarity[rows] += np.interp(-scores[rows], costs[context], np.linspace(0, 1, count))
        return rarity

    def usual_given(self, given: Named | None = None) -> dict[str, Any]:
        """``given``, with the commonest category or the median for the names that it leaves out."""
        values = self.held_out.values(np.random.default_rng(0))
        return self.encoder.usual(values, given or {})

    def draw_given(self, count: int, given: Named | None = None, seed: int = 0) -> dict[str, Any]:
        """``given``, with the names that it leaves out drawn as in the rows of the table like it:
        of the same categories, and among the fifth with the nearest numbers."""
        at_least(1, count=count)
        given = dict(given or {})
        if set(given) >= set(self.given):
            return given
        if any(map(np.ndim, given.values())):
            names = ", ".join(self.given)
            raise ValueError(f"give one value for each name, or else all of {names}")
        rng = np.random.default_rng(seed)
        values = self.held_out.values(rng)
        weights = np.asarray(self.held_out.weights, float)
        alike = self.encoder.alike(values, given)
        if alike.any():
            weights = weights * alike
        rows = rng.choice(len(values), count, p=weights / weights.sum())
        return self.encoder.named(values[rows]) | given

    def sample(self, count: int, given: Named | None = None, seed: int = 0) -> Points:
        """New points, for the values of ``draw_given(count, given, seed)``."""
        values = self.encoder.values(self.draw_given(count, given, seed), count)
        key = jax.random.key(seed)
        keys = (jax.random.fold_in(key, batch) for batch in itertools.count())

        def one_for_each(contexts: Values) -> Any:
            return _sample(self.stack, contexts, next(keys), ())

        def many_for_one(contexts: Values) -> Any:
            return _sample(self.stack, self._context(contexts[0]), next(keys), (_SAMPLE_BATCH,))

        if (values != values[0]).any():
            return in_batches(one_for_each, values, size=_BATCH)
        return in_batches(many_for_one, values, size=_SAMPLE_BATCH)
