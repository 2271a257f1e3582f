"""How long a live forecast takes, from a pose's arrival to the answer.

    python -m benchmarks.stream --out out/stream

It fits a model to simulated bodies seen at 200 Hz, or takes one with ``--model FOLDER --file
POSES``. Each row is an update and then that call, in milliseconds.
"""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
import tyro

import manijax
from experiments.report import report
from manijax import data, density, forecast


def latencies(
    stream: forecast.Stream, body: data.Trajectory, ask: Callable[[forecast.Stream], Any]
) -> np.ndarray:
    seconds = []
    for row, (stamp, pose) in enumerate(zip(body.times, body.poses)):
        signals = {name: values[row] for name, values in body.signals.items()}
        began = time.perf_counter()
        stream.update(stamp, pose, signals)
        if stream.ready:
            ask(stream)
            seconds.append(time.perf_counter() - began)
    # The first call of a summary compiles it.
    return 1000 * np.array(seconds[1:])


def main(
    out: Path = Path("out/stream"), model: Path | None = None, file: Path | None = None
) -> None:
    bodies = [data.tumbling_body(seed, seconds=8, rate=200) for seed in range(11)]
    fitted = manijax.load(model) if model else forecast.fit(bodies[1:], steps=300)[0]
    body = data.read_trajectory(file, signals=fitted.signals)[:1500] if file else bodies[0]
    ahead = fitted.horizon / fitted.rate / 2
    key = jax.random.key(0)
    cases: dict[str, Callable[[forecast.Stream], Any]] = {
        "predict": lambda stream: stream.predict(ahead),
        "estimate": lambda stream: stream.estimate(ahead),
        "estimate, not adapting": lambda stream: stream.estimate(ahead),
        "belief and a sampled radius": lambda stream: float(
            density.credible_radius_deg(stream.belief(ahead), key)
        ),
    }
    metrics: dict[str, float] = {}
    for name, ask in cases.items():
        taken = latencies(forecast.Stream(fitted, adapt="not adapting" not in name), body, ask)
        metrics |= {
            f"{name}/median_ms": np.median(taken),
            f"{name}/p99_ms": np.quantile(taken, 0.99),
        }
    report(out, {"model": model, "file": file, "about": dict(fitted.about)}, metrics)


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
