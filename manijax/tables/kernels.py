"""An adaptive kernel estimate: each row has bells of many widths, whose shares suit its crowding.

The widths form a ladder. Rows fall into classes by the distance to their neighbours, and held-out
rows set each class's share of each rung. Fixed widths, and widths that follow the neighbours, are
both special cases.
"""

import bisect
import functools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from manijax.density import Density, KernelEstimate
from manijax.density.base import Best, count_beams, gather
from manijax.density.peaks import best_peaks
from manijax.geometry import coordinates_of
from manijax.geometry.protocols import Points
from manijax.tables.columns import Columns
from manijax.tables.factors import by_coordinate, embedded, factors
from manijax.tables.sample import EVIDENCE, Sample, Scores, thinned
from manijax.tables.symmetries import Symmetry

_RUNGS = 16
# The bells that are kept, copies under a symmetry aside. They bound the cost of scoring a row.
_BELLS = 2**16
_NEIGHBOURS = (2, 16)
_ROWS_IN_CLASS, _CLASSES = 300, 36
_STEPS = 8
_TRIALS, _TRIAL_PAIRS = 60, 4e6


def many_repeats(repeats: float, rows: float) -> bool:
    """Whether so many repeated rows are a trait of the table, and no accident."""
    return repeats >= min(10, 0.1 * rows)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Bells(KernelEstimate):
    """With a search for peaks that is quick enough to run for each of many contexts."""

    def _starts(self, count: int) -> tuple["Bells", Points]:
        """This density without rare spikes for repeats, and points at even steps of its mass."""
        weights, spikes = jnp.asarray(self.weights), jnp.asarray(self.rungs) == 0
        weights *= ~(spikes & (jnp.sum(weights * spikes, -1, keepdims=True) < 0.2))
        total, count = jnp.cumsum(weights, -1), count if self.batch_shape else 8 * count
        shares = (jnp.arange(count) + 0.5) / count * total[..., -1:]
        rows = jnp.vectorize(jnp.searchsorted, signature="(n),(k)->(k)")(total, shares)
        return replace(self, weights=weights), jnp.asarray(self.points)[jnp.moveaxis(rows, -1, 0)]

    @functools.partial(jax.jit, static_argnames=("k", "beams"))
    def top_k(self, k: int, beams: int | None = None) -> Best:
        smooth, starts = self._starts(4 * count_beams(k, beams))
        peaks, scores = best_peaks(smooth, starts, jnp.ones((), bool), k)
        return best_peaks(smooth, smooth._climbed(peaks, _STEPS), scores != -jnp.inf, k)

    @jax.jit
    def mode(self) -> Points:
        smooth, starts = self._starts(16)
        return smooth._climbed(gather(starts, smooth.log_prob(starts).argmax(0)[None]), _STEPS)[0]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Kernels:
    """Given a context, bells count by the likeness of their own rows' ``values`` to it."""

    points: Float[Array, "bells *point"]
    values: Float[Array, "bells columns"]
    weights: Float[Array, " bells"]
    rungs: Int[Array, " bells"]
    widths: Float[Array, "rungs dim"]
    sharpness: Float[Array, " columns"]
    columns: Columns = field(metadata={"static": True})
    symmetry: Symmetry = field(metadata={"static": True})

    @jax.jit
    def __call__(self, context: ArrayLike | None = None) -> Density:
        unlike = self.columns.unlike(self.columns.values(context)[..., None, :], self.values)
        logits = jnp.log(self.weights) - sum(s * u for s, u in zip(self.sharpness, unlike))
        weights, space = jax.nn.softmax(logits), self.symmetry.space
        return self.symmetry.of(Bells(self.points, self.widths, space, weights, self.rungs))


@functools.partial(jax.jit, static_argnums=0)
def _log_peaks(space: Any, widths: Float[Array, "rungs dim"]) -> Float[Array, " rungs"]:
    return coordinates_of(space).log_peak(widths)


@dataclass(frozen=True)
class _Table:
    """For each held-out row, the density from each rung and class, over ``exp(log_unit)``."""

    terms: Float[np.ndarray, "n rungs classes"]
    log_unit: Scores

    def shares(self, counts: Scores, first: int = 0) -> Float[np.ndarray, "rungs classes"]:
        """By expectation-maximisation. Each class leans a little toward all the classes' mean."""
        terms = self.terms.reshape(len(self.terms), -1)
        shares = np.full(self.terms.shape[1:], 1 / _RUNGS, np.float32)
        shares[:first] = 0
        for _ in range(150):
            pull = counts.astype(np.float32) / (terms @ shares.ravel())
            rows = shares * (pull @ terms).reshape(shares.shape)
            # One row on the widest rung leaves no place without density.
            rows[-1] += 1 / len(rows[-1])
            rows += 2 * rows.sum(1, keepdims=True) / rows.sum() + 1e-12
            rows[:first] = 0
            shares = rows / rows.sum(0)
        return shares

    def plain_shares(self, counts: Scores) -> Float[np.ndarray, "rungs classes"]:
        """Without narrow rungs that the rows do not call for, which would be spikes on each row."""
        pooled = _Table(self.terms.sum(2, keepdims=True), self.log_unit)

        def cost(first: int) -> float:
            return -float(counts @ pooled.scores(pooled.shares(counts, first)))

        repeats = pooled.shares(counts)[0, 0] * counts.sum()
        limit = cost(first := int(not many_repeats(repeats, counts.sum()))) + EVIDENCE
        return self.shares(counts, bisect.bisect(range(1, _RUNGS), limit, first, key=cost))

    def scores(self, shares: Float[np.ndarray, "rungs classes"]) -> Scores:
        return np.log(np.tensordot(self.terms, shares)) + self.log_unit


class _Ladder:
    """The widths that follow from one ``unit`` for each factor, and the rows as those see them."""

    def __init__(self, sample: Sample, copies: np.ndarray, units: np.ndarray) -> None:
        self.sample, found = sample, factors(sample.space, np.concatenate(copies))
        self.vectors = embedded(found, units).reshape(len(copies), len(sample), -1)
        # Categories may differ in their spread, so each has classes of its own, if they are few.
        codes = np.delete(sample.values, sample.columns.numbers, 1)
        kinds = np.unique(np.c_[codes, np.zeros(len(codes))], axis=0, return_inverse=True)[1]
        self.kinds = kinds * (kinds.max() < _CLASSES)
        distinct = np.unique(self.vectors[0], axis=0)
        gaps = KDTree(distinct).query(distinct[:: len(distinct) // 500 + 1], [2])[0]
        dim = sum(factor.dim for factor in found)
        widest = max(factor.reach / unit for factor, unit in zip(found, units))
        least = np.max(sample.floors / units)
        lowest = np.clip(np.quantile(np.minimum(gaps, 1), 0.01) / np.sqrt(2 * dim), least, None)
        # The first rung is for rows that repeat, which would otherwise have no finite best width.
        rest = np.geomspace(min(lowest, 0.2 + least), max(widest, 2 * least), _RUNGS - 1)
        self.scales = np.r_[np.clip(1e-4, least, rest[0]), rest]
        self.widths = by_coordinate(found, self.scales[:, None] * units).astype(np.float32)
        self.log_peaks = np.asarray(_log_peaks(sample.space, self.widths), float)

    def classes(self, rows: np.ndarray, count: int) -> Int[np.ndarray, " rows"]:
        """Each kind of row, cut in ``count`` equal parts by each of the `_NEIGHBOURS`."""
        classes = self.kinds[rows]
        if count > 1:
            tree = KDTree(np.concatenate(self.vectors[:, rows]))
            distances = tree.query(self.vectors[0, rows], [k + 1 for k in _NEIGHBOURS], eps=0.5)[0]
            for own in distances.T[::-1]:
                split = np.zeros_like(classes)
                for one in np.unique(classes):
                    edges = np.quantile(own[classes == one], np.arange(1, count) / count)
                    split[classes == one] = np.searchsorted(edges, own[classes == one])
                classes = classes * count + split
        return classes

    def table(self, queries: np.ndarray, sharpness: np.ndarray, count: int) -> _Table:
        """Each of the ``queries`` sees only the rows of other folds."""
        sample, size = self.sample, (self.kinds.max() + 1) * count ** len(_NEIGHBOURS)
        terms, log_unit = np.zeros((len(queries), _RUNGS, size)), np.zeros(len(queries))
        for fold in np.unique(sample.folds[queries]):
            rows = np.flatnonzero(sample.folds != fold)
            members = np.eye(size, dtype=np.float32)[self.classes(rows, count)]
            members, known = np.tile(members, (len(self.vectors), 1)), sample[rows]
            vectors = np.concatenate(self.vectors[:, rows])
            own = np.flatnonzero(sample.folds[queries] == fold)
            for some in np.array_split(own, min(len(own), len(own) * len(vectors) // 2**17 + 1)):
                unlike = sample.columns.unlike(sample.values[queries[some], None], known.values)
                logits = np.log(known.weights) - sum(s * u for s, u in zip(sharpness, unlike))
                weights = np.exp(logits - logits.max(-1, keepdims=True))
                weights /= weights.sum(-1, keepdims=True) * len(self.vectors)
                weights = np.tile(weights.astype(np.float32) + 1e-15, len(self.vectors))
                energy = cdist(self.vectors[0, queries[some]], vectors, "sqeuclidean")
                least = energy.min(1, keepdims=True)
                energy = (least - energy).astype(np.float32)
                heights = self.log_peaks - least / np.square(self.scales)
                log_unit[some] = heights.max(1)
                heights = np.exp(heights - heights.max(1, keepdims=True))
                for rung, scale in enumerate(self.scales):
                    bells = energy * np.float32(scale**-2)
                    # Products that underflow are a hundred times slower.
                    np.exp(np.maximum(bells, -50, out=bells), out=bells)
                    bells *= weights
                    terms[some, rung] = heights[:, rung, None] * (bells @ members)
        total = terms.sum((1, 2))
        terms /= total[:, None, None]
        return _Table(np.maximum(terms, 1e-20).astype(np.float32), log_unit + np.log(total))


def _moves(units: int, columns: int) -> Iterator[Float[np.ndarray, " settings"]]:
    """Changes to the logarithms of the units and the sharpnesses. The ladder finds the scale."""
    each = np.eye(units + columns)
    ways = [*([each[units:].sum(0)] if columns > 1 else []), *each[units:]]
    ways += list(each[: units if units > 2 else units - 1])
    for size in (1.0, 0.5):
        yield from (size * way for way in ways)


def _settings(sample: Sample, copies: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """The factors' units and the columns' sharpnesses, by a search along one at a time."""
    units = np.array([factor.spread for factor in factors(sample.space, sample.points)])
    count = max(int(_TRIAL_PAIRS / np.prod(copies.shape[:2])), 200)
    queries, counts = thinned(sample.weights * (sample.folds >= 0), count, rng)
    counts = counts * counts.sum() / np.square(counts).sum()

    def settings(logs: np.ndarray) -> list[np.ndarray]:
        return [units * np.exp(logs[: len(units)]), 4 * np.exp(2 * logs[len(units) :])]

    @functools.cache
    def score(logs: tuple[float, ...]) -> float:
        own_units, sharpness = settings(np.array(logs))
        table = _Ladder(sample, copies, own_units).table(queries, sharpness, 1)
        return float(counts @ table.scores(table.shares(counts)))

    best = np.zeros(len(units) + len(sample.columns.sizes))
    for move in _moves(len(units), len(sample.columns.sizes)):
        for step in (move, -move):
            while score.cache_info().misses < _TRIALS and (
                score(tuple(best + step)) > score(tuple(best)) + EVIDENCE
            ):
                best = best + step
    return settings(best)


def fit_kernels(sample: Sample, rng: np.random.Generator) -> tuple[Kernels, Scores]:
    """The estimate, and the score of each held-out row, which had no part in its own shares."""
    copies = sample.symmetry.copies(sample.points)
    units, sharpness = _settings(sample, copies, rng)
    ladder, held = _Ladder(sample, copies, units), sample.held
    room = min(held.counts.sum() / _ROWS_IN_CLASS, _CLASSES) / (ladder.kinds.max() + 1)
    count = max(int(np.sqrt(room)), 1)
    table = ladder.table(np.flatnonzero(sample.folds >= 0), sharpness, count)
    scores = held.crossed(lambda counts: table.scores(table.plain_shares(counts)))

    rows = np.flatnonzero(sample.kept)
    shares = table.plain_shares(held.counts)[:, ladder.classes(rows, count)]
    weights = np.where(shares > 1e-7, shares, 0) * sample.weights[rows]
    # Rungs of little weight still need enough bells to cover the data.
    claims = weights / np.sqrt(weights.sum(1, keepdims=True) + 1e-30)
    most = _BELLS // int(np.sqrt(len(copies)))
    bells, weights = thinned(weights.ravel(), most, rng, claims.ravel())
    rungs, own = np.divmod(bells, len(rows))
    arrays = sample.points[rows[own]], sample.values[rows[own]], weights / weights.sum()
    points, values, weights, sharpness = (a.astype(np.float32) for a in (*arrays, sharpness))
    parts = points, values, weights, rungs.astype(np.int32), ladder.widths, sharpness
    return Kernels(*jax.device_put(parts), sample.columns, sample.symmetry), scores  # type: ignore[call-arg]
