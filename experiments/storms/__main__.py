"""Atlantic storm tracks on the sphere, 24 h and 48 h ahead, from 24 h of history.

    python -m experiments.storms --preset cpu --data DIR --out out/storms

DIR holds storms/storms.csv: NOAA's HURDAT2 as dplyr ships it. Storms from 2015 on are the test
set, and every fifth earlier year validates. The linear model sees the track and the position; ours
also sees the season and the wind, as does a second linear model.
``cpu`` and ``paper`` are the same, and take about a minute on two cores.
Expect a few percent less error than the linear model's 201 km and 482 km, and cones whose 90%
radius holds about that share of the true positions.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from matplotlib.figure import Figure

from experiments.report import Preset, Seed, command_line, report
from experiments.storms.cones import Outcomes, cones
from experiments.storms.tracks import (
    AHEAD,
    HOURS,
    POLE,
    RADIUS_KM,
    Windows,
    degrees,
    flatten,
    frames,
    lift,
    read,
)
from manijax import nn, train
from manijax.geometry import Sphere, sphere


def linear(known: Windows, context: int) -> Callable[[Windows], np.ndarray]:
    """Least squares for each horizon, on the past steps and the first columns of the context."""

    def design(w: Windows) -> np.ndarray:
        return np.c_[w.steps(), w.context[:, :context], np.ones(len(w.year))]

    targets = flatten(known.future).swapaxes(0, 1)
    seen = np.isfinite(targets).all(-1)
    weights = np.array([np.linalg.lstsq(design(known)[k], y[k])[0] for y, k in zip(targets, seen)])
    return lambda w: lift((design(w) @ weights).swapaxes(0, 1))


def draw(
    known: Windows, test: Windows, forecasts: dict[str, np.ndarray], radii: np.ndarray
) -> Figure:
    figure = Figure(figsize=(10, 6), dpi=90, layout="constrained")
    axes = figure.subplots()
    axes.plot(*degrees(known, known.past)[..., -1], ".", c="0.88", ms=2, label="fixes before 2015")
    turn = np.linspace(0, 2 * np.pi, 40)
    circle = np.stack([np.cos(turn), np.sin(turn)], -1)
    names, counts = np.unique(test.storm, return_counts=True)
    for name in names[np.argsort(-counts, stable=True)[:5]]:
        rows = np.flatnonzero(test.storm == name)
        track = degrees(test, test.past)[:, rows, -1]
        axes.plot(*track, c="k", lw=1, label="true track")
        axes.annotate(name, tuple(track[:, 0]), fontsize=8)
        for row in rows[::16]:
            rings = lift(circle * radii[row, :, None, None] / RADIUS_KM)
            rings = rings @ frames(flatten(forecasts["model"][row])).mT
            for ring in degrees(test.where(np.array([row])), rings).swapaxes(0, 1):
                axes.fill(*ring, c="C0", alpha=0.12, lw=0, label="90% radius")
        for method, colour in (("linear", "C1"), ("model", "C0")):
            path = degrees(test, np.concatenate([test.past[:, -1:], forecasts[method]], 1))
            lines = path[:, rows[::16]].mT
            axes.plot(*lines, ".-", c=colour, lw=1, ms=4, label=f"{method}, 24 h and 48 h ahead")
    handles, labels = axes.get_legend_handles_labels()
    unique = dict(zip(labels, handles))
    axes.legend(unique.values(), unique.keys(), loc="upper left")
    axes.set(
        xlabel="longitude", ylabel="latitude", title="The five longest test storms", aspect=1.15
    )
    return figure


def main(data: Path, out: Path, preset: Preset = "cpu", seed: Seed = 0) -> None:
    out.mkdir(parents=True, exist_ok=True)
    everything = read(data / "storms" / "storms.csv")
    known = everything.where(everything.year < 2015)
    test = everything.where(everything.year >= 2015)
    plain = linear(known, 2)
    wide = linear(known, known.context.shape[1])
    raw = np.c_[known.steps(), known.context]

    def features(w: Windows) -> np.ndarray:
        return (np.c_[w.steps(), w.context] - raw.mean(0)) / raw.std(0)

    def inputs(w: Windows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The two tokens start at the linear forecast."""
        return wide(w), np.repeat(features(w)[:, None], 2, 1), w.future

    def loss(
        model: nn.Transformer, batch: tuple[jax.Array, ...], key: jax.Array | None
    ) -> jax.Array:
        start, extra, future = batch
        gaps = sphere.distance(model(start, extra, key=key), jnp.nan_to_num(future))
        return jnp.mean(RADIUS_KM * gaps / HOURS, where=jnp.isfinite(future[..., 0]))

    model = nn.Transformer(
        nn.Exponential(Sphere(3), dt=0.02),
        depth=2,
        dropout=0.1,
        features=raw.shape[1],
        relative=False,
        every_block=False,
        rngs=nnx.Rngs(seed),
    )
    epochs, steps, samples = (1, 1, 3) if preset == "smoke" else (30, None, 127)
    config = train.Config(epochs=epochs, steps_per_epoch=steps, weight_decay=0.1, seed=seed)
    fitting, valid = (inputs(known.where((known.year % 5 == 0) == held)) for held in (False, True))
    # Tracks do not wind, but some kinds are far harder than others, which looks like a tear.
    model, _ = train.fit(model, loss, fitting, valid, config, grow=False)

    def outcomes(start: np.ndarray, extra: np.ndarray, future: np.ndarray) -> Outcomes:
        predicted = jax.jit(nn.Transformer.__call__)(model, start, extra)
        return extra[:, 0], np.asarray(predicted), future

    start = wide(test)
    tested = outcomes(*inputs(test))
    forecasts = {
        "model": tested[1],
        "linear": plain(test),
        "linear_same_inputs": start,
        "constant_velocity": lift(test.steps()[:, None, -2:] * AHEAD[:, None]),
        "persistence": np.broadcast_to(POLE, start.shape),
    }
    metrics: dict[str, Any] = {}
    for name, points in zip(forecasts, map(jnp.asarray, forecasts.values())):
        km = RADIUS_KM * np.nanmean(sphere.distance(points, jnp.asarray(test.future)), 0)
        metrics |= {f"{name}/error_{hours}h_km": error for hours, error in zip(HOURS, km)}
        metrics[f"{name}/violation"] = Sphere(3).violation(points).max()
    radii, coverage = cones(outcomes(*fitting), outcomes(*valid), tested, config, samples)
    draw(known, test, forecasts, radii).savefig(out / "storms.png")
    report(
        out,
        {"preset": preset, "seed": seed, "training": config, "test_windows": len(start)},
        metrics | coverage,
    )


if __name__ == "__main__":
    command_line(main, __doc__)
