"""Learning a density from points in one call: the context, the split, the models and their mix."""

from os import PathLike
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray
from scipy.spatial import KDTree

from manijax import nn, train
from manijax._core.arrays import at_least
from manijax.density import Logistics
from manijax.density.charts.units import Round
from manijax.density.mixture import mixing_weights
from manijax.geometry import SO3, Sphere
from manijax.nn.contexts import Context

_IMAGES = train.Config(epochs=20, steps_per_epoch=250, batch_size=64)
_TABLES = train.Config(epochs=20, steps_per_epoch=125, batch_size=128, learning_rate=5e-3)
_SIZES: dict[str, dict[str, Any]] = {
    "images": {"width": 96, "depth": 3},
    "tables": {"width": 32, "depth": 1, "frequencies": 8, "conditional": Logistics(48, 0.02)},
}
# The most blurred member's noise, in gaps between neighbouring points. Each next has a fifth.
_BLUR = 3.0


def _space(points: np.ndarray) -> Round:
    if points.shape[1:] not in ((3,), (3, 3)):
        raise ValueError(f"points must have shape (n, 3) or (n, 3, 3), got {points.shape}")
    space = Sphere(3) if points.ndim == 2 else SO3()
    if (bad := ~np.asarray(space.violation(jnp.asarray(points)) < 0.05)).any():
        kind = "a unit vector" if points.ndim == 2 else "a rotation"
        raise ValueError(f"point {bad.argmax()} is not {kind}")
    return space


def _describe(context: Any) -> Context | None:
    if context is None:
        return None
    if len(context.shape) == 4:
        height, width, channels = context.shape[1:]
        common = np.gcd(height, width)
        patch = next((p for p in range(max(height // 8, 8), common) if not common % p), common)
        if height * width > 1024 * patch**2:
            raise ValueError(
                f"{height}×{width} images do not cut into 1,024 square patches or fewer: "
                "resize them to multiples of 8"
            )
        return nn.Image(height, width, channels, int(patch))
    if context.ndim == 1 and np.issubdtype(context.dtype, np.integer) and context.min() >= 0:
        return nn.Category(int(context.max()) + 1)
    if context.ndim == 2 and context.dtype.kind in "biuf":
        if (bad := ~np.isfinite(context).all(1)).any():
            raise ValueError(f"the features of point {bad.argmax()} are not finite")
        return nn.Features.of(context)
    raise ValueError(
        "context must be integers from 0 of shape (n,), features of shape (n, k), or images of "
        f"shape (n, height, width, channels); got {context.dtype} of shape {context.shape}"
    )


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


def _checked(points: ArrayLike, context: Any) -> tuple[np.ndarray, Any]:
    # Images on disk are told by their shape alone, as `np.ndim` would read them all.
    on_disk = len(getattr(context, "shape", ())) == 4 and not isinstance(context, jax.Array)
    if context is not None and not on_disk:
        context = np.asarray(context)
    if context is not None and np.shape(context)[:1] != np.shape(points)[:1]:
        raise ValueError(f"expected a context for each point, got shape {np.shape(context)}")
    return np.asarray(points, np.float32), context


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


def learn_density(
    points: Float[ArrayLike, "n *point"],
    context: Any = None,
    *,
    valid: tuple[ArrayLike, Any] | None = None,
    members: int | None = None,
    config: train.Config | None = None,
    checkpoint: str | PathLike[str] | None = None,
) -> tuple[nn.Ensemble, train.History]:
    """Learn a density on rotations (n, 3, 3) or on directions (n, 3), given a context or none.

    The result mixes several models. Each sees the points blurred by another amount, and the
    validation points set the weights, so sharp and smooth parts are both found. The history is
    that of the heaviest member.

    Args:
        context: for each point an integer category, a vector of features, or an image. Images
            may stay on disk, as ``data.read_image_poses`` leaves them.
        valid: ``(points, context)``. By default a random tenth is held out, which flatters the
            model if rows repeat each other, as the frames of a video do.
        members: how many models; 4 by default. Images take one, unblurred.
        config: by default 2,500 steps on batches of 128; for images, 5,000 on batches of 64.
        checkpoint: a folder to keep the run's state in. The same call then resumes from it.
    """
    x, context = _checked(points, context)
    space, kind = _space(x), _describe(context)
    identity = x, context, valid and _checked(*valid), members
    images = isinstance(kind, nn.Image)
    config = config or (_IMAGES if images else _TABLES)
    members = (1 if images else 4) if members is None else members
    at_least(1, members=members)
    at_least(1 if valid else 10, points=len(x))
    if images and members > 1:
        raise ValueError(f"images take one member, got {members}")
    if valid is None:
        order = np.random.default_rng(config.seed).permutation(len(x))
        held, kept = np.split(order, [len(x) // 10])
        valid, x, context = (x[held], _part(context, held)), x[kept], _part(context, kept)
    checks, check_context = _checked(*valid)
    if _space(checks) != space:
        raise ValueError(f"the validation points must have shape (n, *{space.shape})")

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
        checkpoint=checkpoint,
        identity=identity,
    )
    models, histories = zip(*fitted)
    weights = np.ones(1)
    if members > 1:
        each = [
            m(check_context).log_prob(seen_by(k, None, checks)[1]) for k, m in enumerate(models)
        ]
        weights = mixing_weights(np.array(each, float))
    return nn.Ensemble(models, frames, weights), histories[weights.argmax()]
