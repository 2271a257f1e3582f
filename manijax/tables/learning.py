"""A density of rotations or directions from bare arrays, as a Flax module."""

import dataclasses
from os import PathLike
from typing import Any

import jax
import numpy as np
from jaxtyping import ArrayLike, Float

from manijax import nn, train
from manijax._core.arrays import at_least
from manijax.geometry import SO3, Sphere
from manijax.tables.columns import Columns
from manijax.tables.factors import checked
from manijax.tables.methods import KERNELS, NETWORKS, STUDENTS, try_methods
from manijax.tables.networks import default_config
from manijax.tables.networks_alone import fit_alone
from manijax.tables.sample import Sample, assign_folds
from manijax.tables.scoring import in_batches
from manijax.tables.symmetries import Symmetry


def _space(points: np.ndarray) -> Any:
    if points.shape[1:] not in ((3,), (3, 3)):
        raise ValueError(f"points must have shape (n, 3) or (n, 3, 3), got {points.shape}")
    space = Sphere(3) if points.ndim == 2 else SO3()
    if (bad := ~np.isfinite(checked(space, points)).all(tuple(range(1, points.ndim)))).any():
        raise ValueError(f"point {bad.argmax()} is not finite")
    return space


def _describe(context: Any) -> nn.Image | nn.Category | nn.Features | None:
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


def _checked(points: ArrayLike, context: Any) -> tuple[np.ndarray, Any]:
    # Images on disk are told by their shape alone, as `np.ndim` would read them all.
    on_disk = len(getattr(context, "shape", ())) == 4 and not isinstance(context, jax.Array)
    if context is not None and not on_disk:
        context = np.asarray(context)
    if context is not None and np.shape(context)[:1] != np.shape(points)[:1]:
        raise ValueError(f"expected a context for each point, got shape {np.shape(context)}")
    return np.asarray(points, np.float32), context


def _is_of_format_1(checkpoint: str | PathLike[str]) -> bool:
    # Orbax takes seconds to import.
    from manijax.train.upgrade import holds_format_1

    return holds_format_1(checkpoint)


def _sample(
    data: tuple[np.ndarray, Any],
    valid: tuple[np.ndarray, Any] | None,
    columns: Columns,
    members: int,
    seed: int,
) -> Sample:
    """With a fold for each member; or with ``valid`` as the one fold, which is not built on."""
    (x, context), count = data, len(data[0])
    if valid is None:
        folds = assign_folds(np.arange(count), np.random.default_rng(seed))
        folds[folds >= members] = -1
    else:
        if (valid[1] is None) != (context is None):
            raise ValueError("the validation points need a context if the points have one")
        x, folds = np.concatenate([x, valid[0]]), np.repeat([-1, 0], [count, len(valid[0])])
        context = None if context is None else np.concatenate([context, valid[1]])
    values = np.zeros((len(x), 0), np.float32)
    if context is not None:
        values = in_batches(jax.jit(columns.values), context, size=4096)
    if (bad := ~np.isfinite(values).all(1)).any():
        raise ValueError(f"validation point {bad.argmax() - count} has an unknown context")
    sample = Sample.of(Symmetry(_space(x)), columns, x, values, np.ones(len(x)), folds)
    return dataclasses.replace(sample, kept=np.arange(len(x)) < count)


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

    The result mixes networks, a kernel estimate and Student-t mixtures, as ``tables.fit`` does,
    which also takes other spaces, names, weights, groups and symmetry. For images it is one
    network: see ``pose.fit`` for photographs. The history is that of the first network.

    Args:
        context: for each point an integer category, a vector of features, or an image. Images
            may stay on disk, as ``data.ImageFiles`` leaves them.
        valid: ``(points, context)``. By default rows are held out at random, which flatters the
            model if they repeat each other, as the frames of a video do.
        members: how many networks; 4 by default. Images take one.
        config: by default up to 4,000 steps of 128 rows; for images, 5,000 steps of 64.
        checkpoint: a folder to keep the run's state in. The same call then resumes from it.
    """
    x, context = data = _checked(points, context)
    space, kind, checks = _space(x), _describe(context), _checked(*valid) if valid else None
    options = {"checkpoint": checkpoint, "identity": (x, context, checks, members)}
    members = (1 if isinstance(kind, nn.Image) else 4) if members is None else members
    at_least(1, members=members)
    at_least(1 if valid else 10, points=len(x))
    if checks and _space(checks[0]) != space:
        raise ValueError(f"the validation points must have shape (n, *{space.shape})")
    if isinstance(kind, nn.Image) and members > 1:
        raise ValueError(f"images take one member, got {members}")
    if isinstance(kind, nn.Image) or (checkpoint and _is_of_format_1(checkpoint)):
        return fit_alone(space, kind, data, checks, members, config, **options)
    config = config or default_config(len(x), 0, True)
    sample = _sample(data, checks, Columns.of(kind), members, config.seed)
    trial = try_methods(sample, members, config, **options)
    own, rest = trial.parts[NETWORKS].ensemble, trial.mixed(KERNELS, STUDENTS)
    model = nn.Ensemble(own.members, own.frames, own.weights, rest, 1 - trial.shares[NETWORKS])
    return model, trial.histories[0]
