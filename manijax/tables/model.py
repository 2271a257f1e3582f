"""A table's density, with the names, the scores and the rows that explain it."""

import functools
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import pandas as pd
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from manijax._core.arrays import at_least
from manijax.density import Density
from manijax.tables.factors import checked
from manijax.tables.given import Given, Named, Values
from manijax.tables.methods import Methods
from manijax.tables.sample import Scores, by_weight
from manijax.tables.scoring import BATCH, in_batches, row_scores
from manijax.tables.symmetries import Points, Symmetry

_EXAMPLES, _CALIBRATION = 5000, 2000


def row_keys(*arrays: ArrayLike) -> np.ndarray:
    """One number for each row, which equal rows share."""
    flat = np.hstack([np.reshape(a, (len(a), np.prod(a.shape[1:], dtype=int))) for a in arrays])  # type: ignore[arg-type, union-attr]
    return pd.util.hash_pandas_object(pd.DataFrame(flat + 0.0), index=False).to_numpy()


@functools.partial(jax.jit, static_argnames="shape")
def _drawn(
    methods: Methods, context: Array | None, key: PRNGKeyArray, shape: tuple[int, ...]
) -> Array:
    return methods(context).sample(key, shape)


@functools.partial(jax.jit, static_argnames="count")
def _own_scores(methods: Methods, count: int, contexts: Array) -> Float[Array, "contexts count"]:
    density = methods(contexts)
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

    methods: Methods
    inputs: Given
    symmetries: Symmetry
    # Rows of the table: points, given values, weights, and their scores when held out.
    checks: tuple[Array, Array, Array, Array]
    rows: int
    comparison: Mapping[str, Mapping[str, float]]
    notes: tuple[str, ...]
    layout: Mapping[str, Any] | None = None

    @property
    def space(self) -> Any:
        return self.symmetries.space

    @property
    def symmetry(self) -> str | None:
        """The group's name, or else "axis" if some direction has no sign."""
        names = sorted(filter(None, self.symmetries.names), key="axis".__eq__)
        return names[0] if names else None

    @property
    def given(self) -> Mapping[str, tuple[str, ...] | None]:
        """Each name's categories, or None for a number."""
        return self.inputs.categories

    @property
    def about(self) -> dict[str, Any]:
        given = {name: list(known) if known else "a number" for name, known in self.given.items()}
        facts: dict[str, Any] = {
            "space": repr(self.space),
            "symmetry": self.symmetry,
            "given": given,
        }
        facts |= {"rows": self.rows, "held_out": self.comparison, "notes": list(self.notes)}
        return {name: fact for name, fact in facts.items() if fact}

    @property
    def examples(self) -> tuple[Points, dict[str, np.ndarray]]:
        """Up to 5,000 of the table's rows, drawn by weight, and their given values."""
        points, values, weights, _ = map(np.asarray, self.checks)
        rows = by_weight(weights, min(len(points), _EXAMPLES), np.random.default_rng(0))
        return points[rows], self.inputs.named(values[rows])

    def density(self, given: Named | None = None) -> Density:
        """The density for one value of each name; or a batch, for several of each."""
        sizes = {np.size(value) for value in (given or {}).values() if np.ndim(value)}
        values = self.inputs.values(given, max(sizes, default=1))
        return self.methods((values if sizes else values[0]) if self.given else None)

    def _rows(self, points: ArrayLike, given: Named | None) -> tuple[Points, Values]:
        x = checked(self.space, points)
        return x, self.inputs.values(given, len(x))

    def _scores(self, x: Points, values: Values) -> Scores:
        rows = x, values if self.given else None
        # Without contexts, a batch takes no more memory for being large.
        size = BATCH if self.given or len(x) < 8 * BATCH else 8 * BATCH
        return in_batches(functools.partial(row_scores, self.methods), *rows, size=size).astype(
            float
        )

    def log_prob(self, points: ArrayLike, given: Named | None = None) -> Scores:
        """Each row's log-density in nats. A point that is not finite gives NaN."""
        return self._scores(*self._rows(points, given))

    def credibility(
        self, points: ArrayLike, given: Named | None = None, *, log_prob: Scores | None = None
    ) -> Scores:
        """For each row, the share of rows that lie where the density is higher: near 1 is rare.

        It is counted on the held-out rows, so about 1% of new rows exceed 0.99. A row that the
        density was fitted to would vouch for itself, so it is judged by its held-out score.
        ``log_prob`` spares scoring the rows again.
        """
        x, values = self._rows(points, given)
        scores = self._scores(x, values) if log_prob is None else np.array(log_prob, float)
        if scores.shape != x.shape[:1]:
            raise ValueError(f"log_prob must have shape {x.shape[:1]}, got {scores.shape}")
        known, known_values, weights, held = map(np.asarray, self.checks)
        keys, first = np.unique(row_keys(known, known_values), return_index=True)
        if (seen := (twins := pd.Index(keys).get_indexer(row_keys(x, values))) >= 0).any():
            scores[seen] = held[first[twins[seen]]]
            message = "%d of %d rows are also in the training table, which flatters their log_prob"
            logging.getLogger("manijax").warning(message, seen.sum(), len(x))
        some = np.random.default_rng(0).permutation(len(held))
        some = some[:_CALIBRATION] if self.inputs.columns.numbers else some
        rarity = self._rarity(np.r_[held[some], scores], np.r_[known_values[some], values])
        usual, rarity = np.split(rarity, [len(some)])
        order = np.argsort(usual)
        usual, weights = usual[order], weights[some][order].astype(float)
        levels = np.cumsum(weights) / (weights.sum() + weights.mean())
        # Past the rarest other held-out row, rows keep their order.
        beyond = np.maximum(rarity - np.where(seen, usual[-2], usual[-1]), 0)
        return np.interp(rarity, usual, levels) + (1 - levels[-1]) * beyond / (1 + beyond)

    def _rarity(self, scores: Scores, values: Values) -> Scores:
        """What puts rows of different contexts in one order: the share of their own density's
        samples that score higher, and past the lowest of those, the nats that they fall short."""
        if not self.given:
            return -scores
        _, first, places = np.unique(row_keys(values), return_index=True, return_inverse=True)
        count, size = (32, 32) if self.inputs.columns.numbers or len(first) > 200 else (1024, 1)
        score = functools.partial(_own_scores, self.methods, count)
        own = -np.sort(-in_batches(score, values[first], size=size), 1)
        rarity = np.maximum(own[places, -1] - scores, 0)
        for place, rows in pd.Series(places).groupby(places).indices.items():
            rarity[rows] += np.interp(-scores[rows], -own[place], np.linspace(0, 1, count))
        return rarity

    def draw_given(self, count: int, given: Named | None = None, seed: int = 0) -> dict[str, Any]:
        """``given``, with the names that it leaves out drawn from rows of the table like it:
        of the same categories, and among the fifth with the nearest numbers."""
        at_least(1, count=count)
        values, weights = np.asarray(self.checks[1]), np.asarray(self.checks[2], float)
        if set(given := dict(given or {})) >= set(self.given):
            return given
        if any(map(np.ndim, given.values())):
            raise ValueError(
                f"give one value for each name, or else all of {', '.join(self.given)}"
            )
        wanted = self.inputs.values(self.inputs.named(values[:1]) | given, 1)
        words, numbers = np.zeros((2, len(values)))
        for (name, known), gap in zip(
            self.given.items(), self.inputs.columns.unlike(values, wanted)
        ):
            (words if known else numbers)[:] += gap * (name in given)
        near = words == words.min()
        weights = weights * near * (numbers <= np.quantile(numbers[near], 0.2))
        rows = np.random.default_rng(seed).choice(len(values), count, p=weights / weights.sum())
        return self.inputs.named(values[rows]) | given

    def sample(self, count: int, given: Named | None = None, seed: int = 0) -> Points:
        """New points, for the values of ``draw_given(count, given, seed)``."""
        values = self.inputs.values(self.draw_given(count, given, seed), count)
        key = jax.random.key(seed)
        keys = (jax.random.fold_in(key, batch) for batch in range(count))
        if (values != values[0]).any():
            return in_batches(lambda own: _drawn(self.methods, own, next(keys), ()), values)
        context = values[0] if self.given else None
        return in_batches(
            lambda _: _drawn(self.methods, context, next(keys), (4096,)), values, size=4096
        )
