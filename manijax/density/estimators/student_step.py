"""One step of expectation-maximisation for many Student-t mixtures at once."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from manijax.density import student_t
from manijax.density.estimators.students import ConditionalStudents
from manijax.density.simple import student_em
from manijax.density.simple.whitening import Whitening, dot, exact_einsum, lanes
from manijax.geometry import coordinates_of


class Chunks(NamedTuple):
    """Rows, padded to one size with counts of 0 so that the step compiles once."""

    points: Float[Any, "chunks rows *point"]
    values: Float[Any, "chunks rows columns"]
    counts: Float[Any, "chunks rows"]


class Prior(NamedTuple):
    """What a component with few rows falls back on: a scale, and the covariates' mean."""

    scale: student_em.ScalePrior
    mean: Float[Array, " size"]


class _Sums(NamedTuple):
    """Over each component's share of the rows."""

    rows: Float[Array, " k"]
    counts: Float[Array, " k"]
    moments: student_em.Moments
    codes: Float[Array, "k size"]
    squared_gaps: Float[Array, "k numbers"]


def _expected(model: ConditionalStudents, whitening: Whitening, chunk: Chunks) -> _Sums:
    local = coordinates_of(model.manifold)
    logits, gaps = model.gates(chunk.values)
    # With the rows on the last axis, XLA is several times as fast.
    inputs = lanes(gaps.swapaxes(0, 1))
    v = local.offset(model.centre[:, None], chunk.points)
    residuals = lanes(v)
    if inputs:
        slopes = jnp.unstack(model.slope[:, None], axis=-1)
        residuals = [lane - dot(inputs, lanes(slope)) for lane, slope in zip(residuals, slopes)]
    z = whitening(residuals)
    square = jnp.minimum(dot(z, z), 1e30)
    scores = student_t.log_density(square, model.freedom[:, None], local.dim)
    scores += local.log_jacobian(v) - whitening.log_determinant
    shares = model.softmax(logits + scores.T)[0].T
    counts = shares * chunk.counts
    return _Sums(
        rows=jnp.sum(shares, 1, where=chunk.counts > 0),
        counts=counts.sum(1),
        moments=student_em.expected_moments([jnp.ones(()), *inputs], z, counts, model.freedom),
        codes=exact_einsum("kn,ns->ks", counts, model.covariates.one_hot(chunk.values)),
        squared_gaps=exact_einsum("kn,nkc->kc", counts, gaps**2),
    )


def _maximised(
    model: ConditionalStudents, whitening: Whitening, sums: _Sums, prior: Prior
) -> ConditionalStudents:
    counts = sums.counts[:, None]
    mean = (sums.codes + 0.5 * prior.mean) / (counts + 0.5)
    moved = (mean - model.mean)[:, model.covariates.number_places]
    variance = (jnp.maximum(sums.squared_gaps - counts * moved**2, 0) + 0.2) / (counts + 0.2)

    # The regression finds changes, and the ridge's penalty is on the whole slope.
    penalty = jnp.concatenate([jnp.full_like(counts, 1e-3), 2 * variance], 1)
    white_slope = exact_einsum("knd,ked->kne", model.slope, whitening.inverse[:, 0])
    target = jnp.pad(-white_slope, [(0, 0), (1, 0), (0, 0)])
    changes, scatter = student_em.regress(sums.moments, model.scale, penalty, target)
    slope = model.slope + changes[:, 1:]
    step = changes[:, 0] + exact_einsum("kn,knd->kd", moved, slope)
    return replace(
        model,
        centre=coordinates_of(model.manifold).shift(model.centre, step),
        scale=student_em.likeliest_scale(scatter, sums.counts, prior.scale),
        slope=slope,
        log_weight=jnp.log(sums.counts + 0.1),
        mean=mean,
        variance=variance,
    )


@jax.jit
def improved(
    model: ConditionalStudents, prior: Prior, chunks: Chunks, used: int
) -> tuple[ConditionalStudents, Float[Array, " k"]]:
    """After a step on the first ``used`` chunks; and how many of the rows each component owned."""
    whitening = Whitening.of(model.scale[:, None])

    def sums_of(index: Array | int) -> _Sums:
        return _expected(model, whitening, jax.tree.map(lambda a: a[index], chunks))

    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(sums_of, 0))
    sums = lax.fori_loop(0, used, lambda i, total: jax.tree.map(jnp.add, total, sums_of(i)), zeros)
    new = _maximised(model, whitening, sums, prior)
    is_sound = jnp.isfinite(new.scale).all((1, 2))

    def where_sound(after: Array, before: Array) -> Array:
        if after is before:
            return before
        return jnp.where(is_sound.reshape(-1, *[1] * (after.ndim - 1)), after, before)

    return jax.tree.map(where_sound, new, model), sums.rows
