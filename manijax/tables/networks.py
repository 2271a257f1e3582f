"""Small density networks, one for each fold, each with its chart turned another way."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
import scipy
from flax import nnx
from jaxtyping import Array, ArrayLike, Float
from scipy.special import logsumexp

from manijax import nn, train
from manijax.density import CircularLogistics, Density, Logistics
from manijax.geometry import Sphere, chart_of, coordinates_of
from manijax.tables.columns import Columns
from manijax.tables.factors import by_coordinate, factors
from manijax.tables.sample import Sample, Scores, by_weight, rounded
from manijax.tables.scoring import in_batches, row_scores
from manijax.tables.symmetries import Symmetry

_ROWS = 2**18


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Networks:
    """The networks learn one copy of each point, and the symmetry gives the others."""

    ensemble: nn.Ensemble
    symmetry: Symmetry = field(metadata={"static": True})

    def __call__(self, context: ArrayLike | None = None) -> Density:
        return self.symmetry.of(self.ensemble(context))


def default_config(rows: int, seed: int, progress: bool) -> train.Config:
    """About 40 passes over the rows, and 4,000 steps at most."""
    steps = int(np.clip(rows // 80, 10, 200))
    # Sharp peaks have large gradients, and clipping those would freeze the other weights.
    rates: dict[str, Any] = {"learning_rate": 5e-3, "clip_norm": 1e6}
    return train.Config(epochs=20, steps_per_epoch=steps, seed=seed, progress=progress, **rates)


@functools.partial(jax.jit, static_argnames=("space", "columns"))
def _network(space: Any, columns: Columns, seed: np.uint32, x: Array) -> nn.DensityModel:
    """Untrained, in the units of ``x``. Outside `jit`, each layer would compile a few programs."""
    kinds = chart_of(space).entries
    heads = {"bounded": Logistics, "angle": CircularLogistics}
    # Many narrow components, which move slowly, suit few coordinates and fixed contexts.
    size = (48, 0.02) if len(kinds) <= 4 and not columns.numbers else (16, 1.0)
    model = nn.DensityModel(
        space,
        columns.source or (columns if columns.sizes else None),
        conditional=tuple(head(*size) for kind, head in heads.items() if kind in kinds),
        width=32,
        depth=1,
        frequencies=8,
        rngs=nnx.Rngs(jax.random.key(seed)),
    )
    model.measure(x)
    return model


@functools.partial(jax.jit, static_argnums=0)
def _seen(space: Any, frame: Array, x: Array, noise: Float[Array, "n dim"]) -> Array:
    local = coordinates_of(space)
    return local.unplace(local.shift(x, noise), frame, jax.numpy.ones(local.dim))[0]


def fit_networks(
    sample: Sample,
    checks: Sample,
    members: int,
    config: train.Config,
    rng: np.random.Generator,
    **options: Any,
) -> tuple[Networks, Sequence[train.History], Scores]:
    """The networks, their histories, and the score of each row of ``checks``."""
    space, folds = sample.space, np.arange(members) % sample.fold_count
    floors = by_coordinate(factors(space, sample.points[:1]), sample.floors)
    homes = sample.points[rng.integers(len(sample), size=members)]
    frames = homes
    if isinstance(space, Sphere):
        turns = [scipy.stats.special_ortho_group.rvs(space.d, random_state=rng) for _ in homes]
        frames = np.array(turns, np.float32)

    def seen(k: int, part: Sample, size: int) -> tuple[Any, ...]:
        """``size`` rows, as all members need as many. The noise hides a lattice of rounded rows."""
        rows = by_weight(part.weights, size, rng)
        x = sample.symmetry.folded(part.points[rows], homes[k])
        noise = (floors * rng.standard_normal((size, len(floors)))).astype(np.float32)
        x = in_batches(functools.partial(_seen, space, frames[k]), x, noise, size=1024)
        return part.contexts(rows), x

    known = max(int(np.sum(sample.folds != fold)) for fold in folds)
    held = np.bincount(checks.folds).max()
    if sample.coarse:
        # Two or three copies of each row, so that one more or less hardly changes its weight.
        known, held = 2 * rounded(len(sample)), rounded(len(sample)) // 2
    known, held = min(known, _ROWS), min(held, 2048)
    data = [seen(k, sample[sample.folds != fold], known) for k, fold in enumerate(folds)]
    valid = [seen(k, checks[checks.folds == fold], held) for k, fold in enumerate(folds)]
    seeds = (config.seed * members + np.arange(members)).astype(np.uint32)
    models = [_network(space, sample.columns, seed, x) for seed, (_, x) in zip(seeds, data)]
    fitted = train.fit_many(models, nn.DensityModel.loss, data, valid, config, **options)
    models, histories = map(list, zip(*fitted))

    def mixed(some: slice) -> Networks:
        weights = np.full(len(models[some]), 1 / len(models[some]))
        arrays = jax.device_put((frames[some], weights))
        return Networks(nn.Ensemble(models[some], *arrays), sample.symmetry)

    scores = np.full((members, len(checks)), -np.inf)
    for k in range(members):
        rows = np.flatnonzero(checks.folds == folds[k])
        score = functools.partial(row_scores, mixed(slice(k, k + 1)))
        scores[k, rows] = in_batches(score, checks.points[rows], checks.contexts(rows))
    held_out = logsumexp(scores, 0) - np.log(np.bincount(folds))[checks.folds]
    return mixed(slice(None)), histories, held_out
