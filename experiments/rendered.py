"""Three pose estimators, trained on images of one body: what the die and the cylinder share."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float
from matplotlib.figure import Figure

import manijax
from manijax import nn, plot, train
from manijax.density import BallChart, Bins
from manijax.geometry import SO3
from manijax.nn.block import DType

Rotations = Float[Array, "n 3 3"]
Estimator = nn.DensityModel | nn.IPDF
Renderer = Callable[[Rotations, int], Float[Array, "n size size 1"]]
MODELS = ("aquamam", "ipdf", "default")


@dataclass(frozen=True)
class Settings:
    """The published sizes. IPDF is scored on the first ``ipdf_tests`` of the test poses."""

    training: train.Config
    poses: tuple[int, int, int] = (500_000, 10_000, 10_000)
    size: int = 224
    patch: int = 16
    width: int = 512
    depth: int = 6
    heads: int = 8
    dropout: float = 0.1
    dtype: DType = "bfloat16"
    negatives: int = 4095
    level: int = 5
    ipdf_tests: int = 10_000


def presets(steps_per_epoch: int, seed: int, smoke_steps: int = 1) -> dict[str, Settings]:
    small: dict[str, Any] = {"patch": 8, "heads": 4, "dropout": 0.0, "dtype": "float32"}
    tiny = train.Config(
        epochs=2, steps_per_epoch=smoke_steps, batch_size=32, learning_rate=1e-2, seed=seed
    )
    short = train.Config(epochs=20, steps_per_epoch=steps_per_epoch, batch_size=64, seed=seed)
    published = train.Config(
        learning_rate=1e-4,
        weight_decay=0,
        schedule="plateau",
        plateau_patience=4,
        patience=15,
        seed=seed,
    )
    return {
        "smoke": Settings(
            tiny, (4096, 32, 64), 8, width=16, depth=1, negatives=3, level=0, ipdf_tests=64, **small
        ),
        "cpu": Settings(
            short,
            (500_000, 1024, 4096),
            32,
            width=96,
            depth=3,
            negatives=63,
            level=4,
            ipdf_tests=256,
            **small,
        ),
        "paper": Settings(published),
    }


def poses(settings: Settings) -> list[Rotations]:
    """Uniform rotations to train, validate and test on."""
    return [SO3().sample(jax.random.key(k), (n,)) for k, n in enumerate(settings.poses)]


def _untrained(name: str, s: Settings) -> Estimator:
    image = nn.Image(s.size, s.size, 1, s.patch)
    options: dict[str, Any] = {
        k: getattr(s, k) for k in ("width", "depth", "heads", "dropout", "dtype")
    }
    if name == "ipdf":
        return nn.IPDF(image, negatives=s.negatives, rngs=nnx.Rngs(s.training.seed), **options)
    if name == "aquamam":
        return nn.DensityModel(
            BallChart(SO3()),
            image,
            conditional=Bins(500),
            rngs=nnx.Rngs(s.training.seed),
            **options,
        )
    return nn.DensityModel(SO3(), image, rngs=nnx.Rngs(s.training.seed), **options)


def trained(
    render: Renderer, settings: Settings, names: tuple[str, ...], out: Path, resume: bool
) -> Iterator[tuple[str, Estimator, dict[str, float]]]:
    """Each model, saved in ``out``, with what its training cost. All have the same schedule."""
    if unknown := set(names) - set(MODELS):
        raise SystemExit(f"unknown models {sorted(unknown)}: choose from {MODELS}")
    known, valid, _ = poses(settings)
    config = settings.training
    steps = config.steps_per_epoch or len(known) // config.batch_size

    def loss(model: Estimator, r: Rotations, key: Array | None) -> Array:
        return model.loss((render(r, settings.size), r), key)

    for name in (name for name in MODELS if name in names):
        model = _untrained(name, settings)
        folder = out / "checkpoints" / name if resume else None
        model, history = train.fit(model, loss, known, valid, config, checkpoint=folder)
        manijax.save(out / name, model, overwrite=True)
        print(f"trained {name} in {history.seconds:.0f} s", file=sys.stderr)
        images = len(history.elapsed) * steps * config.batch_size
        yield name, model, {"train_seconds": history.seconds, "train_images": images}


def scores(
    model: Estimator, render: Renderer, settings: Settings
) -> tuple[Rotations, Float[Array, " n"], Rotations]:
    """The test poses, their log-likelihoods, and the model's modes.

    IPDF's mode is sought on its whole grid, then refined to less than one of AQuaMaM's bins.
    """
    test = poses(settings)[2]
    likelihoods = []
    modes = []
    test = test[: settings.ipdf_tests] if isinstance(model, nn.IPDF) else test
    for start in range(0, len(test), 256):
        r = test[start : start + 256]
        images = render(r, settings.size)
        if isinstance(model, nn.IPDF):
            modes.append(model.mode(images, settings.level))
            likelihoods.append(model.log_prob(images, r, settings.level))
        else:
            distribution = model(images)
            modes.append(distribution.mode())
            likelihoods.append(distribution.log_prob(r))
    return test, jnp.concatenate(likelihoods), jnp.concatenate(modes)


def samples(model: Estimator, images: Array, settings: Settings) -> Float[Array, "1000 n 3 3"]:
    if isinstance(model, nn.IPDF):
        return model.sample(jax.random.key(0), images, 1000, settings.level)
    return model(images).sample(jax.random.key(0), (1000,))


def figure(images: Array, drawn: dict[str, Array], alike: list[Rotations]) -> Figure:
    """A row for each image: each model's samples, with rings on the poses that give that image."""
    columns = 1 + len(drawn)
    result = Figure(figsize=(2.7 * columns, 2.7 * len(images)), dpi=90, layout="constrained")
    for k, row in enumerate(result.subfigures(len(images), columns, squeeze=False)):
        axes = row[0].subplots()
        axes.imshow(np.asarray(images[k, ..., 0]), cmap="gray", vmin=0, vmax=1)
        axes.set_axis_off()
        for part, (name, points) in zip(row[1:], drawn.items()):
            plot.rotation_ball(points[:, k], alike[k], title=name, figure=part)
    return result
