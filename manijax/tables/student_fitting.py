"""Fitting the mixtures of `students`: all sizes at once, by expectation-maximisation."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.special import gammaln
from jaxtyping import Array, Float, Int
from scipy.special import logsumexp

from manijax.density.mixture import mixing_weights
from manijax.geometry import coordinates_of
from manijax.tables.columns import Columns
from manijax.tables.factors import by_coordinate, factors
from manijax.tables.sample import EVIDENCE, Sample, Scores, rounded
from manijax.tables.scoring import in_batches
from manijax.tables.students import Peaks, Students, exact, gates, number_places, within

_CHUNK, _ROWS, _STEPS = 256, 2**15, 30
_LARGEST, _TIGHT = 256, 0.03
# A peak's covariance is drawn toward its own diagonal, as if by this many rows.
_PRIOR_ROWS = 2.0


class _Prior(NamedTuple):
    """What a peak with few rows falls back on."""

    floor: Float[Array, " dim"]
    usual: Float[Array, " size"]
    breadth: Float[Array, "k dim"]


@functools.partial(jax.jit, static_argnames=("space", "columns", "count"))
def _improved(
    peaks: Peaks,
    members: Int[Array, " k"],
    prior: _Prior,
    chunks: tuple[Float[Array, "chunks 256 *point"], Array, Float[Array, "chunks 256"]],
    used: int,
    space: Any,
    columns: Columns,
    count: int,
) -> Peaks:
    """A step of expectation-maximisation for ``count`` mixtures, on the first ``used`` chunks."""
    local, places = coordinates_of(space), number_places(columns)
    dim, numbers, eye = local.dim, len(places), jnp.eye(local.dim)
    # In each peak's own units, so that a narrow one is as well conditioned as a wide one.
    whiten = jax.scipy.linalg.solve_triangular(peaks.scale, eye + 0 * peaks.scale, lower=True)
    power = (peaks.freedom + dim) / 2
    height = gammaln(power) - gammaln(peaks.freedom / 2) - dim / 2 * jnp.log(peaks.freedom)
    height += jnp.log(jnp.diagonal(whiten, axis1=1, axis2=2)).sum(-1)

    def sums(index: Array) -> tuple[Array, ...]:
        x, values, counts = (part[index] for part in chunks)
        logits, gaps = gates(peaks, columns, values)
        v, gaps = local.offset(peaks.centre[:, None], x), gaps.swapaxes(0, 1)
        # With the rows on the last axis, XLA is several times as fast.
        left = [v[..., i] - (gaps * peaks.slope[:, None, :, i]).sum(-1) for i in range(dim)]
        z = [sum(whiten[:, j, i, None] * left[i] for i in range(j + 1)) for j in range(dim)]
        far = 1 + jnp.minimum(sum(one * one for one in z), 1e30).T / peaks.freedom
        logits += height - power * jnp.log(far) + local.log_jacobian(v).T
        owned = within(logits, members, count)[0] * counts[:, None]
        trust = owned / far * (2 * power / peaks.freedom)
        row = jnp.stack([jnp.ones_like(z[0]), *jnp.unstack(gaps, axis=-1), *z], 1)
        moments = exact("kib,kjb->kij", row * trust.T[:, None], row)
        spread = exact("bk,bs->ks", owned, columns.spread(values))
        return owned.sum(0), moments, spread, jnp.sum(owned.T[..., None] * gaps**2, 1)

    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(sums, 0))
    rows, moments, spread, squares = lax.fori_loop(
        0, used, lambda index, sofar: jax.tree.map(jnp.add, sofar, sums(index)), zeros
    )

    usual = (spread + 0.5 * prior.usual) / (rows[:, None] + 0.5)
    moved = (usual - peaks.usual)[:, places]
    variance = (jnp.maximum(squares - rows[:, None] * moved**2, 0) + 0.2) / (rows[:, None] + 0.2)
    # A ridge regression of what is left on 1 and the numbers, whose penalty is on the whole slope.
    cut, penalty = 1 + numbers, 2 * variance
    inputs = moments[:, :cut, :cut] + jnp.eye(cut) * jnp.pad(penalty, [(0, 0), (1, 0)])[:, None]
    inputs = inputs.at[:, 0, 0].add(1e-3)
    pull = penalty[..., None] * exact("knd,ked->kne", peaks.slope, whiten)
    cross = moments[:, :cut, cut:]
    fix = jnp.linalg.solve(inputs, cross.at[:, 1:].add(-pull)) if numbers else cross / inputs
    fitted = exact("kij,kjd->kid", moments[:, :cut, :cut], fix)
    left = moments[:, cut:, cut:] - exact("kid,kie->kde", fix, 2 * cross - fitted)
    fix = exact("kie,kde->kid", fix, peaks.scale)
    slope = peaks.slope + fix[:, 1:]
    centre = local.shift(peaks.centre, fix[:, 0] + exact("kn,knd->kd", moved, slope))

    left = exact("kde,kef,kgf->kdg", peaks.scale, (left + left.mT) / 2, peaks.scale)
    own = jnp.maximum(jnp.diagonal(left, axis1=1, axis2=2), 0)
    guess = (own + prior.breadth**2) / (rows[:, None] + 1)
    shape = (left + _PRIOR_ROWS * eye * guess[:, None]) / (rows + _PRIOR_ROWS)[:, None, None]
    scale = jnp.linalg.cholesky(shape + eye * (prior.floor**2 + 1e-5 * guess)[:, None])
    log_weight = jnp.log(rows + 0.1)
    new = Peaks(centre, scale, peaks.freedom, slope, log_weight, usual, variance)
    sound = jnp.isfinite(scale).all((1, 2))
    return jax.tree.map(
        lambda a, b: jnp.where(sound.reshape(-1, *[1] * (a.ndim - 1)), a, b), new, peaks
    )


class _Ladder(NamedTuple):
    """For each peak: its mixture, the relative width that it falls back on, and its tails."""

    members: Int[np.ndarray, " k"]
    breadth: Float[np.ndarray, " k"]
    freedom: Float[np.ndarray, " k"]


def _ladder(sample: Sample) -> _Ladder:
    dim, rows = coordinates_of(sample.space).dim, sample.counts.sum()
    rows = rounded(rows) if sample.coarse else rows
    most = np.clip(rows / (4 + 3 * dim), 3, _LARGEST / np.sqrt(sample.symmetry.order))
    sizes = np.unique(np.geomspace(1, most, 7).round().astype(int))
    mixtures = [(size, size ** (-1 / dim), 4) for size in sizes]
    # Small mixtures cost little, so they are also tried for clusters that are tight and Gaussian.
    mixtures += [(size, _TIGHT, 40) for size in sizes[sizes <= 16]]
    members = np.repeat(np.arange(len(mixtures), dtype=np.int32), [one[0] for one in mixtures])
    return _Ladder(members, *np.array(mixtures)[members, 1:].T)


def _fitted(sample: Sample, ladder: _Ladder, rng: np.random.Generator) -> Peaks:
    """The mixtures, started at random rows. Rows are padded to `_ROWS`, to compile once."""
    members, columns, counts = ladder.members, sample.columns, sample.counts
    starts = rng.choice(len(sample), len(members), p=counts / counts.sum())
    # Each fold cuts the copies apart at another place, so no seam stays in the average.
    x = sample.symmetry.folded(sample.points, sample.points[starts[0]])
    found = factors(sample.space, x)
    spread, floor = by_coordinate(found, [[factor.spread for factor in found], sample.floors])
    contexts = columns.spread(sample.values)
    usual = np.average(contexts, 0, counts) + 1e-6 if columns.sizes else np.zeros(0)
    sizes, dim, numbers = np.bincount(members)[members, None], len(spread), len(columns.numbers)
    start = dict(
        centre=x[starts],
        scale=np.eye(dim) * (spread / 2 * sizes ** (-1 / dim))[:, None],
        freedom=ladder.freedom,
        slope=np.zeros((len(members), numbers, dim)),
        log_weight=np.zeros(len(members)),
        usual=0.9 * contexts[starts] + 0.1 * usual,
        variance=np.ones((len(members), numbers)),
    )
    rows = np.arange(_ROWS).reshape(-1, _CHUNK)
    own, used = rows % len(sample), -(-len(sample) // _CHUNK)
    chunks = x[own], sample.values[own], counts[own] * (rows == own)
    given = start, (floor, usual, ladder.breadth[:, None] * spread), chunks
    start, prior, chunks = jax.device_put(jax.tree.map(np.float32, given))
    peaks, prior = Peaks(**start), _Prior(*prior)
    count = int(members[-1]) + 1
    for _ in range(_STEPS):
        peaks = _improved(peaks, members, prior, chunks, used, sample.space, columns, count)
    return jax.device_get(peaks)


def fit_students(
    sample: Sample, checks: Sample, rng: np.random.Generator
) -> tuple[Students, Scores]:
    """The average over the folds of ``sample``, and the score of each row of ``checks``."""
    ladder, folds = _ladder(sample), sample.fold_count
    members, sizes = ladder.members, np.bincount(ladder.members)
    each, scores = [], np.zeros((len(sizes), len(checks)))
    for fold in range(folds):
        known = sample[sample.folds != fold].at_most(_ROWS, rng)
        each.append(peaks := _fitted(known, ladder, rng))
        equal = jax.device_put((members, np.ones(len(sizes), np.float32)))
        model = Students(tuple(peaks), equal[0], equal[1], sample.columns, sample.symmetry)
        own = checks.folds == fold
        given = checks.points[own], checks.values[own]
        scores[:, own] = in_batches(functools.partial(_member_scores, model), *given).T

    def shares_for(counts: Scores) -> Float[np.ndarray, " members"]:
        def mixed(used: np.ndarray) -> tuple[np.ndarray, float]:
            shares = np.zeros(len(sizes))
            shares[used] = mixing_weights(scores[used], counts)
            return shares, counts @ logsumexp(scores, 0, shares[:, None])

        # A tight mixture can put a spike on a few rows, so it must earn its place.
        shares, score = mixed(np.ones(len(sizes), bool))
        for member in np.unique(members[ladder.breadth == _TIGHT])[::-1]:
            fewer = mixed((shares > 0) & (np.arange(len(sizes)) != member))
            if fewer[1] > score - EVIDENCE * (sizes[member] > 1):
                shares, score = fewer
        shares = np.where(shares > 0.02, shares, 0)
        return shares / shares.sum()

    held = checks.crossed(lambda counts: logsumexp(scores, 0, shares_for(counts)[:, None]))
    shares = shares_for(checks.counts)
    kept, places = shares[members] > 0, (np.cumsum(shares > 0) - 1)[members]
    count = np.count_nonzero(shares)
    parts = (
        tuple(np.concatenate([a[kept] for a in arrays]) for arrays in zip(*each)),
        np.concatenate([places[kept] + count * fold for fold in range(folds)]).astype(np.int32),
        np.tile(shares[shares > 0] / folds, folds).astype(np.float32),
    )
    return Students(*jax.device_put(parts), sample.columns, sample.symmetry), held  # type: ignore[call-arg]


@jax.jit
def _member_scores(model: Students, x: Array, values: Array) -> Float[Array, "n members"]:
    parts, logits = model.parts(values)
    each = model.symmetry.of(parts).log_prob(x[:, None])
    count = len(model.shares)
    return within(each + logits, model.members, count)[1] - within(logits, model.members, count)[1]
