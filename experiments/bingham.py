"""The opening example: a Bingham fit to two rotations has its mode at neither of them.

    python -m experiments.bingham --preset cpu --out out/bingham

The data is two rotations 90° apart, each blurred by about 3°. ``cpu`` and ``paper`` are the same,
and take about a minute. Expect the Bingham mode 45° from both, and AQuaMaM's at one of them.
"""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from matplotlib.figure import Figure

from experiments.report import UNITS, Preset, Seed, command_line, report
from manijax import density, metrics, nn, plot, train
from manijax.geometry import SO3, so3


def main(out: Path, preset: Preset = "cpu", seed: Seed = 0) -> None:
    first = so3.exp(jnp.array([0.6, -0.9, 0.3]))
    pair = jnp.stack([first, so3.exp_step(first, jnp.array([0, 0.8, 0.6]), np.pi / 2)])
    true = density.Mixture(jax.vmap(density.matrix_fisher)(500 * pair), jnp.full(2, 0.5))
    *counts, shown = (256, 64, 64, 16) if preset == "smoke" else (50_000, 1000, 2000, 1000)
    known, valid, test = (true.sample(jax.random.key(k), (n,)) for k, n in enumerate(counts))
    config = train.Config(epochs=10, steps_per_epoch=10 if preset == "smoke" else 200, seed=seed)
    model = nn.DensityModel(
        density.BallChart(SO3()), conditional=density.Bins(500), depth=1, rngs=nnx.Rngs(seed)
    )
    model, _ = train.fit(model, nn.DensityModel.loss, (None, known), (None, valid), config)
    found: dict = {"true": true, "bingham": density.Bingham.fit(known), "aquamam": model()}
    figure = Figure(figsize=(9, 3), dpi=90, layout="constrained")
    results = {}
    for part, (name, distribution) in zip(
        figure.subfigures(1, 3, squeeze=False).flat, found.items()
    ):
        results[f"{name}/log_likelihood"] = distribution.log_prob(test).mean()
        results[f"{name}/mode_error_deg"] = metrics.error_deg(distribution.mode(), pair).min()
        plot.rotation_ball(
            distribution.sample(jax.random.key(3), (shown,)), pair, title=name, figure=part
        )
    report(out, {"preset": preset, "seed": seed, "training": config}, results, note=UNITS)
    figure.savefig(out / "bingham.png")


if __name__ == "__main__":
    command_line(main, __doc__)
