"""Rows that are no fresh draws: copies of one record, and rows that follow each other."""

import numpy as np
import pandas as pd
from jaxtyping import ArrayLike, Bool, Float, Int, UInt64
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from manijax.density.estimators.rounding import Cells, Numbers
from manijax.geometry.coordinates.protocol import HostPoints

Labels = Int[np.ndarray, " n"]
Vectors = Float[np.ndarray, "n size"]
# So many rows that lie close together are a peak, and no copies.
_PEAK = 12
# The rows before, that a row is compared with: as many tracks may alternate in a file.
_LAGS = 4


def row_keys(*arrays: ArrayLike) -> UInt64[np.ndarray, " n"]:
    """One number for each row, which equal rows share."""
    flat = [a.reshape(len(a), np.prod(a.shape[1:], dtype=int)) for a in map(np.asarray, arrays)]
    # Adding 0 makes -0 and 0 one number.
    table = pd.DataFrame(np.hstack(flat) + 0.0)
    return pd.util.hash_pandas_object(table, index=False).to_numpy()


def first_equal(*arrays: ArrayLike) -> Labels:
    """For each row, the first that equals it."""
    _, first, labels = np.unique(row_keys(*arrays), True, True)
    return first[labels]


def tied_by_rounding(cells: Cells, firsts: Labels) -> Bool[np.ndarray, " n"]:
    """Which rows are equal only by sharing a cell. ``firsts`` is each one's `first_equal`.

    Rows share a cell by chance where they fill the grid, so that the next cell has rows too. If
    many ties stand alone, they are copies, and the others are taken for copies as well.
    """
    distinct, places, counts = np.unique(firsts, return_inverse=True, return_counts=True)
    coarsest = cells.steps.max(0)
    reach = np.min(cells.steps[distinct] / (coarsest + 1e-300), 1, where=coarsest > 0, initial=1)
    tied = np.flatnonzero((counts > 1) & (reach > 0))
    touches = np.zeros(len(distinct), bool)
    if coarsest.any() and len(tied):
        grid = cells.numbers[distinct] / np.where(coarsest > 0, coarsest, 1e-5)
        gaps, _ = KDTree(grid).query(grid[tied], [2], distance_upper_bound=1.2)
        touches[tied] = gaps[:, 0] < 1.2 * reach[tied]
        touches &= np.average(touches[tied], weights=np.sqrt(counts[tied] - 1)) > 0.85
    return touches[places]


def first_copy(x: HostPoints, values: Vectors, cells: Cells) -> Labels:
    """For each row, the first with its point; unless only rounding made them equal."""
    firsts = first_equal(x)
    tied = np.flatnonzero(tied_by_rounding(cells, firsts))
    if len(tied):
        equal = first_equal(firsts[tied], values[tied])
        counts = np.unique(equal, return_counts=True)[1]
        # Where many counts have one factor, each row was entered so many times.
        times = np.gcd.reduce(counts) if len(counts) > 5 else 1
        # Where given values tell most rows apart, those that share them too are copies.
        if counts.mean() < 2:
            times = len(x)
        ranks = pd.Series(equal).groupby(equal).cumcount()
        firsts[tied] = tied[first_equal(equal, ranks // times)]
    return firsts


def _copy_radius(tree: KDTree) -> float:
    """The distance within which rows have neighbours as no draws from a density would; or 0.

    Draws have twice as many in twice the distance, even along a line. And their counts vary as
    Poisson's at least, so that no more than 37% of them have any one count.
    """
    some = np.random.default_rng(0).permutation(tree.data)[:1000]
    distances = np.sort(tree.query(some, range(2, _PEAK + 1), eps=0.2)[0], 0)
    # Rows that a symmetry makes equal are at no distance, which would read as no radius.
    radii = distances[2 * distances < distances.max()] + 1e-9
    # For each count of neighbours, how many rows have as many within each radius, and twice that.
    near, far = np.stack([np.searchsorted(d, [radii, 2 * radii], "right") for d in distances.T], 1)
    pairs = near.sum(0)
    # A row in a peak has more neighbours than were counted.
    growth = (far.sum(0) + _PEAK * far[-1] + 2 * np.sqrt(pairs)) / pairs - 1
    variety = 1 - (near[:-1] - near[1:]).max(0) / len(some) + 1 / np.sqrt(len(some))
    likeness = np.minimum(growth, variety)
    return 1.2 * radii[likeness.argmin()] if (likeness < 0.5).any() else 0


def first_near(vectors: Vectors, kinds: Labels) -> Labels:
    """For each of these distinct rows, the first of its near copies.

    Many rows, or more than a tenth of those of their kind, are a peak and no copies.
    """
    rows = np.arange(len(vectors))
    tree = KDTree(vectors)
    radius = _copy_radius(tree) if len(rows) > _PEAK else 0
    if not radius:
        return rows
    _, near = tree.query(vectors, _PEAK, distance_upper_bound=radius)
    own, k = np.nonzero(near < len(rows))
    links = coo_array((np.ones(len(own)), (own, near[own, k])), (len(rows), len(rows)))
    _, sets = connected_components(links, directed=False)
    alike = first_equal(sets, kinds)
    are_few = np.bincount(alike)[alike] <= np.maximum(np.bincount(kinds)[kinds] / 10, 2)
    return np.where(are_few & (np.bincount(sets)[sets] <= _PEAK), first_equal(sets), rows)


def follow_each_other(vectors: Vectors, numbers: Numbers, kinds: Labels) -> bool:
    """Whether rows are nearer to the last few of their kind than to the few before, as in a track.

    Rows that come cluster by cluster are not. Nor does an order count that sorts the ``numbers``.
    """
    order = np.argsort(kinds, kind="stable")
    kinds = kinds[order]
    moves = np.diff(numbers[order], axis=0)[np.diff(kinds) == 0]
    moves = np.sign(moves) * (np.abs(moves) > 1e-5 * np.ptp(numbers, axis=0))
    against = np.minimum((moves > 0).sum(0), (moves < 0).sum(0))
    # Sorted angles step back where they wrap.
    if (moves.any(0) & (against <= len(np.unique(kinds)))).any():
        return False
    rows = 2 * _LAGS + np.flatnonzero(kinds[2 * _LAGS :] == kinds[: -2 * _LAGS])
    rows = rows[:: len(rows) // 10_000 + 1]
    before = order[rows[:, None] - np.arange(1, 2 * _LAGS + 1)]
    distances = np.linalg.norm(vectors[before] - vectors[order[rows], None], axis=-1)
    is_nearer = distances[:, :_LAGS].min(1) < distances[:, _LAGS:].min(1)
    return bool(is_nearer.sum() > 0.6 * len(rows) + np.sqrt(len(rows)) / 2)
