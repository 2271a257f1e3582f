"""Networks with no simple method beside them: for images, and to finish a checkpoint of format 1.

Each member sees the points blurred by another amount. A checkpoint knows its run by the starting
weights and the data, so neither may change here.
"""

from typing import Any

import jax
import numpy as np
from flax import nnx
from jaxtyping import Array, PRNGKeyArray
from scipy.spatial import KDTree

from manijax import nn, train
from manijax.density import Logistics
from manijax.density.mixture import mixing_weights
from manijax.geometry import SO3
from manijax.nn.contexts import Context

Pairs = tuple[np.ndarray, Any]
_IMAGES = train.Config(epochs=20, steps_per_epoch=250, batch_size=64)
_TABLES = train.Config(epochs=20, steps_per_epoch=125, batch_size=128, learning_rate=5e-3)
_SIZES: dict[str, dict[str, Any]] = {
    "images": {"width": 96, "depth": 3},
    "tables": {"width": 32, "depth": 1, "frequencies": 8, "conditional": Logistics(48, 0.02)},
}
# The most blurred member's noise, in gaps between neighbouring points. Each next has a fifth.
_BLUR = 3.0


class _Rows:
    """Some rows of an array that stays on disk."""

    def __init__(self, source: Any, rows: np.ndarray) -> None:
        self.source, self.rows = source, rows
        self.shape, self.dtype = (len(rows), *source.shape[1:]), source.dtype

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        return self.source[self.rows[rows]]


def _part(array: Any, rows: np.ndarray) -> Any:
    if array is None:
        return None
    return array[rows] if type(array) is np.ndarray else _Rows(array, rows)


def _gap(points: np.ndarray) -> float:
    """The usual distance from a point to the nearest different one."""
    distinct = np.unique(points.reshape(len(points), -1), axis=0)
    some = distinct[:: len(distinct) // 1000 + 1]
    return float(np.median(KDTree(distinct).query(some, [2])[0])) if len(distinct) > 1 else 0.0


def _loss(model: nn.DensityModel, batch: tuple[Any, ...], key: PRNGKeyArray | None) -> Array:
    context, x, blur = batch
    if key is not None:
        x = model.chart.manifold.exp_step(x, blur * jax.random.normal(key, (len(x), 3)))
    return model.loss((context, x))


def fit_alone(
    space: Any,
    kind: Context | None,
    data: Pairs,
    valid: Pairs | None,
    members: int,
    config: train.Config | None,
    **options: Any,
) -> tuple[nn.Ensemble, train.History]:
    """From points and their contexts. The history is that of the heaviest member."""
    (x, context), images = data, isinstance(kind, nn.Image)
    config = config or (_IMAGES if images else _TABLES)
    if valid is None:
        order = np.random.default_rng(config.seed).permutation(len(x))
        held, kept = np.split(order, [len(x) // 10])
        valid, x, context = (x[held], _part(context, held)), x[kept], _part(context, kept)
    checks, check_context = valid
    frames = np.asarray(SO3().sample(jax.random.key(config.seed), (members,)))
    blurs = _BLUR * _gap(x) * 0.2 ** np.arange(members) if members > 1 else [0.0]

    def seen_by(k: int, context: Any, x: np.ndarray) -> tuple[Any, np.ndarray, np.ndarray]:
        turned = np.einsum("ji,nj...->ni...", frames[k], x)
        return context, turned, np.full((len(x), 1), blurs[k], np.float32)

    size, seeds = _SIZES["images" if images else "tables"], config.seed * members
    fitted = train.fit_many(
        [nn.DensityModel(space, kind, rngs=nnx.Rngs(seeds + k), **size) for k in range(members)],
        _loss,
        [seen_by(k, context, x) for k in range(members)],
        # With no context to overfit, a member that is too sharp alone still helps the mixture.
        [seen_by(k, check_context, checks) for k in range(members)]
        if kind or members == 1
        else None,
        config,
        **options,
    )
    models, histories = zip(*fitted)
    weights = np.ones(1)
    if members > 1:
        each = [
            m(check_context).log_prob(seen_by(k, None, checks)[1]) for k, m in enumerate(models)
        ]
        weights = mixing_weights(np.array(each, float))
    return nn.Ensemble(models, frames, weights), histories[weights.argmax()]
