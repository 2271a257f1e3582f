"""AQuaMaM's toy set: six categories, where category i has 2^i equally likely rotations.

    python -m experiments.toy --preset cpu --out out/toy

AQuaMaM has its published size, with 50,257 bins. Expect a log-likelihood of 27.10 or more, under
a ceiling of 27.123, and samples within 0.04° of a true rotation. ``cpu`` takes about 15 minutes.
It gives IPDF 255 negatives for the published 4,095, and a grid of 294,912 for 2,359,296.
"""

from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int
from matplotlib.figure import Figure

from experiments.report import UNITS, Preset, Seed, command_line, report
from manijax import metrics, nn, train
from manijax.density import BallChart, Bins
from manijax.geometry import SO3, quaternion
from manijax.geometry.charts.protocol import spelt

CATEGORY = np.repeat(np.arange(6), 2 ** np.arange(6))
SHARE = 0.5**CATEGORY
PRESETS: dict[str, dict[str, int]] = {
    "smoke": {
        "bins": 101,
        "depth": 1,
        "steps": 3,
        "ipdf_steps": 1,
        "negatives": 3,
        "level": 0,
        "samples": 8,
    },
    "cpu": {
        "bins": 50_257,
        "depth": 3,
        "steps": 100,
        "ipdf_steps": 150,
        "negatives": 255,
        "level": 4,
        "samples": 4000,
    },
    "paper": {
        "bins": 50_257,
        "depth": 3,
        "steps": 500,
        "ipdf_steps": 1000,
        "negatives": 4095,
        "level": 5,
        "samples": 40_000,
    },
}
PUBLISHED = {
    "published_aquamam/log_likelihood": 27.12,
    "published_aquamam/mean_distance_deg": 0.04,
    "published_ipdf/log_likelihood": 12.32,
    "published_ipdf/mean_distance_deg": 0.84,
}


def rotations() -> Float[Array, "63 3 3"]:
    return quaternion.to_matrix(jnp.asarray(np.random.RandomState(2010).normal(size=(63, 4))))


def ceiling(r: Float[Array, "n 3 3"], bins: int) -> Float[Array, " n"]:
    """The log-density of a model that is sure of each rotation's cell."""
    values, log_jacobian, limits = spelt(BallChart(SO3()), r)
    _, width = Bins(bins).span(Bins(bins).index(values, limits), limits)
    return log_jacobian - jnp.log(width).sum(-1)


def tally(samples: Float[Array, "n 6 3 3"]) -> tuple[float, Float[np.ndarray, " 63"]]:
    """The mean angle to the category's nearest rotation, and each rotation's share of samples."""
    angles = np.asarray(metrics.error_deg(samples[:, :, None], rotations()))
    angles = np.where(np.arange(6)[:, None] == CATEGORY, angles, np.inf)
    return angles.min(-1).mean(), np.bincount(angles.argmin(-1).ravel(), minlength=63) / len(angles)


def draw(shares: dict[str, np.ndarray]) -> Figure:
    figure = Figure(figsize=(9, 3.2), dpi=90, layout="constrained")
    axes = figure.subplots()
    axes.plot(SHARE, "_", c="k", ms=9, label="true")
    for name, share in shares.items():
        axes.semilogy(share, ".", label=name)
    axes.set(xlabel="rotation, by category", ylabel="share of its category's samples")
    axes.legend()
    return figure


def main(out: Path, preset: Preset = "cpu", seed: Seed = 0) -> None:
    size = PRESETS[preset]
    r = rotations()
    key = jax.random.key(0)
    # Each batch has every rotation once, weighted by its probability: the endless set, exactly.
    weights = jnp.asarray(SHARE / 6)

    def fit(model: Any, steps: int, rate: float) -> tuple[Any, train.History]:
        def loss(model: Any, batch: tuple[Int[Array, " 63"], Array, Array], key: Array) -> Array:
            each = jax.vmap(lambda c, x: model.loss((c[None], x[None]), key))(*batch[:2])
            return each @ batch[2]

        config = train.Config(
            epochs=20, steps_per_epoch=steps, learning_rate=rate, weight_decay=0, seed=seed
        )
        return train.fit(model, loss, lambda _: (jnp.asarray(CATEGORY), r, weights), None, config)

    options: dict[str, Any] = {"depth": size["depth"], "heads": 8, "rngs": nnx.Rngs(seed)}
    aquamam = nn.DensityModel(
        BallChart(SO3()), nn.Category(6), conditional=Bins(size["bins"]), **options
    )
    aquamam, history = fit(aquamam, size["steps"], 3e-2)
    ipdf = nn.IPDF(nn.Category(6), negatives=size["negatives"], **options)
    ipdf, ipdf_history = fit(ipdf, size["ipdf_steps"], 2e-3)
    found = {
        "aquamam": (
            aquamam(CATEGORY).log_prob(r),
            aquamam(jnp.arange(6)).sample(key, (size["samples"],)),
            history,
        ),
        "ipdf": (
            ipdf.log_prob(CATEGORY, r, size["level"]),
            ipdf.sample(key, jnp.arange(6), size["samples"], size["level"]),
            ipdf_history,
        ),
    }
    results: dict[str, float] = {}
    shares = {}
    for name, (likelihood, samples, record) in found.items():
        distance, shares[name] = tally(samples)
        results |= {
            f"{name}/log_likelihood": np.asarray(likelihood) @ SHARE / 6,
            f"{name}/mean_distance_deg": distance,
            f"{name}/share_total_variation": np.abs(shares[name] - SHARE).sum() / 12,
            f"{name}/train_seconds": record.seconds,
        }
    results["ceiling/log_likelihood"] = (
        (np.asarray(ceiling(r, size["bins"])) + np.log(SHARE)) @ SHARE / 6
    )
    report(out, {"preset": preset, "seed": seed, **size}, results | PUBLISHED, note=UNITS)
    draw(shares).savefig(out / "toy.png")


if __name__ == "__main__":
    command_line(main, __doc__)
