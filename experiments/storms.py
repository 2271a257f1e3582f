"""Atlantic storm tracks on the sphere, 24 h and 48 h ahead, from 24 h of history.

    python -m experiments.storms --preset cpu --data DIR --out out/storms

DIR holds storms/storms.csv: NOAA's HURDAT2 as dplyr ships it. Storms from 2015 on are the test
set, and every fifth earlier year validates. The linear model sees the track and the position; ours
also sees the season and the wind, as does a second linear model.
``cpu`` and ``paper`` are the same, and take about a minute on two cores.
Expect a few percent less error than the linear model's 201 km and 482 km.
"""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import tyro
from flax import nnx
from matplotlib.figure import Figure

from experiments.report import Preset, report
from manijax import nn, train
from manijax.geometry import Sphere, sphere

RADIUS_KM = 6371.0
PAST, AHEAD = 5, np.array([4, 8])  # In fixes, 6 h apart.
HOURS = 6 * AHEAD
POLE = np.array([0.0, 0.0, 1.0])


class Windows(NamedTuple):
    """Tracks in the frame (east, north, up) of their latest fix."""

    frame: np.ndarray  # (n, 3, 3)
    past: np.ndarray  # (n, PAST, 3)
    future: np.ndarray  # (n, 2, 3); NaN where the storm ends first.
    context: np.ndarray  # (n, 7)
    year: np.ndarray
    storm: np.ndarray

    def where(self, keep: np.ndarray) -> "Windows":
        return Windows(*(a[keep] for a in self))

    def steps(self) -> np.ndarray:
        return np.diff(flatten(self.past), axis=1).reshape(len(self.past), -1)


def flatten(p: np.ndarray) -> np.ndarray:
    """East and north of the pole, in radians along great circles."""
    return p[..., :2] / np.sinc(np.arccos(np.clip(p[..., 2:], -1, 1)) / np.pi)


def lift(offset: np.ndarray) -> np.ndarray:
    """The inverse of `flatten`."""
    return np.asarray(sphere.exp_step(POLE, offset @ np.array([[0, 1, 0], [-1, 0, 0]])))


def read(path: Path) -> Windows:
    """Every run of fixes that are exactly 6 h apart within one storm."""
    fixes = pd.read_csv(path).query("hour % 6 == 0")
    fixes["time"] = pd.to_datetime(fixes[["year", "month", "day", "hour"]])
    fixes = fixes.drop_duplicates(["name", "time"]).sort_values(["name", "year", "time"])
    storm = (fixes["name"] + " " + fixes["year"].astype(str)).to_numpy(str)
    rows = np.arange(len(fixes))[:, None] + np.arange(PAST + AHEAD[-1])
    rows = np.minimum(rows, len(fixes) - 1)
    regular = np.diff(fixes["time"].to_numpy()[rows]) == np.timedelta64(6, "h")
    reaches = np.cumprod(regular & (storm[rows[:, 1:]] == storm[rows[:, :1]]), 1) > 0
    reaches = reaches[:, PAST - 2 + AHEAD]
    rows, reaches = rows[reaches[:, 0]], reaches[reaches[:, 0]]
    now = rows[:, PAST - 1]

    lat, lon = np.radians(fixes[["lat", "long"]].to_numpy().T)
    up = np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], -1)
    east = np.stack([-np.sin(lon), np.cos(lon), 0 * lon], -1)
    frame = np.stack([east, np.cross(up, east), up], 1)[now]
    track = up[rows] @ frame.mT
    season, wind = (
        2 * np.pi * fixes["time"].dt.day_of_year.to_numpy() / 365,
        fixes["wind"].to_numpy(),
    )
    columns = lat, lon, np.sin(season), np.cos(season), wind
    context = np.c_[np.stack(columns, -1)[now], wind[now, None] - wind[rows[:, [0, PAST - 2]]]]
    year = fixes["year"].to_numpy()[now]
    future = np.where(reaches[..., None], track[:, PAST - 1 + AHEAD], np.nan)
    return Windows(frame, track[:, :PAST], future, context, year, storm[now])


def linear(known: Windows, context: int) -> Callable[[Windows], np.ndarray]:
    """Least squares for each horizon, on the past steps and the first columns of the context."""

    def design(w: Windows) -> np.ndarray:
        return np.c_[w.steps(), w.context[:, :context], np.ones(len(w.year))]

    targets = flatten(known.future).swapaxes(0, 1)
    seen = np.isfinite(targets).all(-1)
    weights = np.array([np.linalg.lstsq(design(known)[k], y[k])[0] for y, k in zip(targets, seen)])
    return lambda w: lift((design(w) @ weights).swapaxes(0, 1))


def degrees(windows: Windows, local: np.ndarray) -> np.ndarray:
    """Longitude and latitude, on a first axis."""
    x, y, z = np.moveaxis(local @ windows.frame, -1, 0)
    return np.degrees([np.arctan2(y, x), np.arcsin(z)])


def draw(known: Windows, test: Windows, forecasts: dict[str, np.ndarray]) -> Figure:
    figure = Figure(figsize=(10, 6), dpi=90, layout="constrained")
    axes = figure.subplots()
    axes.plot(*degrees(known, known.past)[..., -1], ".", c="0.88", ms=2, label="fixes before 2015")
    names, counts = np.unique(test.storm, return_counts=True)
    for name in names[np.argsort(-counts, stable=True)[:5]]:
        rows = np.flatnonzero(test.storm == name)
        track = degrees(test, test.past)[:, rows, -1]
        axes.plot(*track, c="k", lw=1, label="true track")
        axes.annotate(name, track[:, 0], fontsize=8)
        for method, colour in (("linear", "C1"), ("model", "C0")):
            path = degrees(test, np.concatenate([test.past[:, -1:], forecasts[method]], 1))
            lines = path[:, rows[::8]].mT
            axes.plot(*lines, ".-", c=colour, lw=1, ms=4, label=f"{method}, 24 h and 48 h ahead")
    handles, labels = axes.get_legend_handles_labels()
    unique = dict(zip(labels, handles))
    axes.legend(unique.values(), unique.keys(), loc="upper left")
    axes.set(
        xlabel="longitude", ylabel="latitude", title="The five longest test storms", aspect=1.15
    )
    return figure


def main(data: Path, out: Path, preset: Preset = "cpu") -> None:
    out.mkdir(parents=True, exist_ok=True)
    everything = read(data / "storms" / "storms.csv")
    known, test = (
        everything.where(everything.year < 2015),
        everything.where(everything.year >= 2015),
    )
    plain, wide = linear(known, 2), linear(known, known.context.shape[1])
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
        every_block=False,
        rngs=nnx.Rngs(0),
    )
    config = train.Config(epochs=1 if preset == "smoke" else 30, weight_decay=0.1)
    fitting, valid = (inputs(known.where((known.year % 5 == 0) == held)) for held in (False, True))
    model, _ = train.fit(model, loss, fitting, valid, config)

    start, extra, _ = inputs(test)
    forecasts = {
        "model": np.asarray(nnx.jit(lambda m, *a: m(*a))(model, start, extra)),
        "linear": plain(test),
        "linear_same_inputs": start,
        "constant_velocity": lift(test.steps()[:, None, -2:] * AHEAD[:, None]),
        "persistence": np.broadcast_to(POLE, start.shape),
    }
    metrics = {}
    for name, points in forecasts.items():
        km = RADIUS_KM * np.nanmean(sphere.distance(points, test.future), 0)
        metrics |= {f"{name}/error_{hours}h_km": error for hours, error in zip(HOURS, km)}
        metrics[f"{name}/violation"] = Sphere(3).violation(points).max()
    draw(known, test, forecasts).savefig(out / "storms.png")
    report(out, {"preset": preset, "training": config, "test_windows": len(start)}, metrics)


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
