"""Filling gaps of 5 to 30 frames in motion capture, from 10 frames before and one after.

    python -m experiments.inbetween --preset cpu --data DIR --out out/inbetween

DIR holds skeletons/ (Bandai Namco Research Motion Dataset 2). ``cpu`` takes about 25 minutes on two
cores, and ``paper`` is wider and trains for longer. Expect about 2° at 30 frames.
"""

import functools
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

import manijax
from experiments.inbetween import baselines, figures, walks, windows
from experiments.inbetween.windows import BEFORE, LENGTH, LONGEST, Batch, Clips, Poses
from experiments.muon import muon
from experiments.report import UNITS, Preset, Seed, command_line, report
from manijax import nn, train
from manijax._core.arrays import frobenius
from manijax.data import write_bvh
from manijax.geometry import SO3, Power, so3

Method = Callable[[Batch], Poses]
_PARTS = "train", "valid", "test"
_EVERY = 20


@dataclass(frozen=True)
class Size:
    """The MLP's batches are four times as large, and its steps take as long in all."""

    width: int
    depth: int
    steps: int
    mlp_steps: int
    walk_steps: int
    gaps: tuple[int, ...] = (5, 15, 30)
    clips: int | None = None


SIZES = {
    "smoke": Size(16, 1, steps=40, mlp_steps=10, walk_steps=4, gaps=(30,), clips=8),
    "cpu": Size(128, 2, steps=8000, mlp_steps=5000, walk_steps=2000),
    "paper": Size(256, 4, steps=60_000, mlp_steps=60_000, walk_steps=20_000),
}


class Chordal(SO3):
    """With a distance that is near the angle, and that holds a matrix to the rotations too."""

    @staticmethod
    def distance(x: Any, y: Any) -> jax.Array:
        return frobenius(x - y) / np.sqrt(2)


def networks(clips: Clips, size: Size, seed: int) -> dict[str, Any]:
    examples = windows.draw(clips, 512, jax.random.key(seed))
    features = nn.Features.of(examples["features"][examples["mask"]])
    space = Power(SO3(), clips.joints)
    constraints: dict[str, Any] = {
        "exponential": nn.Exponential(space),
        "projected": nn.Projected(space),
        "unconstrained": nn.Unconstrained(space.shape),
    }
    found: dict[str, Any] = {
        name: nn.Transformer(
            constraint,
            width=size.width,
            depth=size.depth,
            features=features,
            body=name != "unconstrained",
            every_block=False,
            rngs=nnx.Rngs(seed),
        )
        for name, constraint in constraints.items()
    }
    widths = 4 * size.width, 2 * size.width
    return found | {"mlp": baselines.MLP(examples, widths, nnx.Rngs(seed))}


def fit(
    name: str, model: Any, clips: Clips, valid: Batch, size: Size, seed: int
) -> tuple[Any, train.History]:
    steps, batch, rate = (size.mlp_steps, 128, 3e-3) if name == "mlp" else (size.steps, 32, 8e-3)
    epochs = max(steps // 1000, 1)
    config = train.Config(epochs=epochs, steps_per_epoch=steps // epochs, batch_size=32, seed=seed)
    loss = train.geodesic(Chordal() if name == "unconstrained" else SO3())
    draw = functools.partial(windows.draw, clips, batch)
    return train.fit(model, loss, draw, valid, config, optimizer=muon(steps, rate, 0.05))


def filling(model: Any) -> Method:
    call = jax.jit(lambda model, batch: model(**batch))
    return functools.partial(call, model)


def scores(method: Method, clips: Clips, gap: int) -> dict[str, float]:
    """An output that is no rotation is scored at the nearest one."""
    batch = windows.fixed(clips, gap, _EVERY)
    given, true = (x[:, BEFORE : BEFORE + gap] for x in (method(batch), batch["x"]))
    nearest = so3.project(given)
    errors = np.degrees(so3.distance(nearest, true).mean((1, 2)))
    shifts = figures.places(clips.skeleton, nearest) - figures.places(clips.skeleton, true)
    owners = clips.owners(clips.starts(BEFORE + gap + 1, _EVERY))
    found = {
        f"error_deg_{gap}": errors.mean(),
        f"position_cm_{gap}": jnp.linalg.norm(shifts, axis=-1).mean(),
    }
    if gap == LONGEST:
        found["worst_clip_deg_30"] = max(errors[owners == k].mean() for k in np.unique(owners))
        found["violation"] = SO3().violation(given).max()
    return found


def show(methods: dict[str, Method], test: Clips, out: Path) -> None:
    """The first test walk: a strip of each method, and the model's as a file to animate."""
    clip = next((k for k, name in enumerate(test.names) if "walk" in name), 0)
    batch = windows.fixed(test, LONGEST, _EVERY)
    row = np.searchsorted(test.starts(LENGTH, _EVERY), test.lengths[:clip].sum())
    filled = {name: methods[name](batch)[row] for name in ("model", "mlp", "interpolation")}
    frames = range(BEFORE - 3, LENGTH, 3)
    strips = figures.strips(test.skeleton, filled, frames, batch["known"][row], batch["x"][row])
    strips.suptitle(f"{test.names[clip]}, with the true motion in grey", fontsize=10)
    strips.savefig(out / "inbetween.png")

    skeleton = test.skeleton
    root = np.tile(np.eye(3), (LENGTH, 1, 1, 1))
    positions = np.repeat(skeleton.positions[:1], LENGTH, 0)
    features = np.asarray(batch["features"][row])
    positions[:, 1] = np.cumsum(features[:, 1:4], 0)
    positions[:, 1, 1] = features[:, 0]
    motion = replace(skeleton, rotations=np.hstack([root, filled["model"]]), positions=positions)
    write_bvh(out / "inbetween.bvh", motion)


def main(data: Path, out: Path, preset: Preset = "cpu", seed: Seed = 0) -> None:
    out.mkdir(parents=True, exist_ok=True)
    size = SIZES[preset]
    clips, valid, test = (Clips.read(data / "skeletons" / part, size.clips) for part in _PARTS)

    checks = windows.fixed(valid, LONGEST, 10)
    fitted = {
        name: fit(name, model, clips, checks, size, seed)
        for name, model in networks(clips, size, seed).items()
    }
    best = min(("exponential", "projected"), key=lambda name: min(fitted[name][1].valid_loss))
    fitted = {"model": fitted[best], **fitted}
    manijax.save(out / "model", fitted["model"][0], overwrite=True)

    methods = {name: filling(model) for name, (model, _) in fitted.items()}
    methods["ridge"] = baselines.ridges(clips, valid, size.gaps)
    methods["interpolation"] = baselines.interpolation
    metrics = {}
    for name, method in methods.items():
        for gap in size.gaps:
            metrics |= {f"{name}/{k}": value for k, value in scores(method, test, gap).items()}
        if name in fitted:
            metrics[f"{name}/seconds"] = fitted[name][1].seconds
    show(methods, test, out)
    likelihoods, figure = walks.run(clips, valid, test, size.width, size.walk_steps, seed)
    figure.savefig(out / "walks.png")

    note = f"The model is the {best} transformer, as it validated best. {UNITS}"
    report(out, {"preset": preset, "seed": seed, **asdict(size)}, metrics | likelihoods, note=note)


if __name__ == "__main__":
    command_line(main, __doc__)
