"""AQuaMaM's toy set: six categories, where category i has 2^i equally likely rotations.

    python -m experiments.toy --preset cpu --out out/toy

Both models have their published sizes, and train on sampled batches of 128. Expect AQuaMaM to score
27.10 or more, under a ceiling of 27.123, with samples within 0.1° of a true rotation.
``cpu`` takes about 15 minutes of one core. It scores IPDF on a grid of 294,912, for the published
2,359,296.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float
from matplotlib.figure import Figure

from experiments.report import UNITS, Preset, Seed, command_line, report
from manijax import metrics, nn, train
from manijax.density import BallChart, Bins, rotation_grid
from manijax.geometry import SO3, quaternion
from manijax.geometry.charts.protocol import spelt

CATEGORY = np.repeat(np.arange(6), 2 ** np.arange(6))
SHARE = 0.5**CATEGORY
_BATCH = 128
Weights = Float[Array, " 63"]


@dataclass(frozen=True)
class Settings:
    """The published sizes. Steps are those of one epoch."""

    bins: int = 50_257
    depth: int = 3
    epochs: int = 20
    steps: int = 500
    ipdf_steps: int = 1000
    negatives: int = 4095
    level: int = 5
    samples: int = 40_000


PRESETS = {
    "smoke": Settings(101, 1, 2, 60, 1, negatives=3, level=0, samples=8),
    "cpu": Settings(epochs=10, steps=150, ipdf_steps=100, level=4, samples=4000),
    "paper": Settings(),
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


def curves(histories: dict[str, train.History], s: Settings) -> Figure:
    """The paper's Figure 5: each model's losses, and dashed, the least that they can be."""
    figure = Figure(figsize=(9, 3.2), dpi=90, layout="constrained")
    entropy = -SHARE @ np.log(SHARE) / 6
    # IPDF's are those of a rotation that outscores all that it is normalised over.
    counts = 1 + np.array([s.negatives, 72 * 8**s.level])
    least = {"aquamam": [entropy] * 2, "ipdf": np.log(np.pi**2 / counts)}
    labels = {"aquamam": "classification loss", "ipdf": "negative log-likelihood"}
    steps = {"aquamam": s.steps, "ipdf": s.ipdf_steps}
    for axes, (name, history) in zip(figure.subplots(1, 2), histories.items()):
        ends = steps[name] * np.arange(1, len(history.train_loss) + 1)
        # A training loss is the mean over its epoch.
        axes.plot(ends - steps[name] / 2, history.train_loss, ".-", label="training")
        axes.plot(ends, history.valid_loss, ".-", label="validation")
        for k, value in enumerate(least[name]):
            axes.axhline(value, c=f"C{k}", ls="--", lw=1)
        axes.set(title=name, xlabel="step", ylabel=labels[name])
        axes.legend()
    return figure


def sampled_batch(key: Array) -> Weights:
    """128 draws, as each rotation's share of them: repeats are then computed once."""
    return jnp.bincount(jax.random.choice(key, 63, (_BATCH,), p=SHARE / 6), length=63) / _BATCH


def main(out: Path, preset: Preset = "cpu", seed: Seed = 0) -> None:
    s = PRESETS[preset]
    r = rotations()
    key = jax.random.key(0)
    categories = jnp.arange(6)

    def aquamam_loss(model: nn.DensityModel, weights: Weights, key: Array | None) -> Array:
        return jnp.sum(weights * model(CATEGORY).loss(r))

    def ipdf_loss(model: nn.IPDF, weights: Weights, key: Array | None) -> Array:
        others = rotation_grid(s.level) if key is None else SO3().sample(key, (s.negatives,))
        each = model.losses(categories, r[:, None], others)
        return jnp.sum(weights * each[np.arange(63), CATEGORY])

    def fit(model: Any, loss: Any, steps: int, rate: float) -> tuple[Any, train.History]:
        config = train.Config(
            epochs=s.epochs, steps_per_epoch=steps, learning_rate=rate, weight_decay=0, seed=seed
        )
        # The validation set is endless too: one row, of the true shares.
        return train.fit(model, loss, sampled_batch, jnp.asarray(SHARE / 6)[None], config)

    options: dict[str, Any] = {"depth": s.depth, "heads": 8, "rngs": nnx.Rngs(seed)}
    aquamam = nn.DensityModel(BallChart(SO3()), nn.Category(6), conditional=Bins(s.bins), **options)
    aquamam, history = fit(aquamam, aquamam_loss, s.steps, 1e-2)
    ipdf = nn.IPDF(nn.Category(6), negatives=s.negatives, **options)
    ipdf, ipdf_history = fit(ipdf, ipdf_loss, s.ipdf_steps, 2e-3)
    found = {
        "aquamam": (
            aquamam(CATEGORY).log_prob(r),
            aquamam(categories).sample(key, (s.samples,)),
            history,
        ),
        "ipdf": (
            ipdf.log_prob(CATEGORY, r, s.level),
            ipdf.sample(key, categories, s.samples, s.level),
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
            f"{name}/train_loss": record.train_loss[-1],
            f"{name}/valid_loss": record.valid_loss[-1],
            f"{name}/train_seconds": record.seconds,
        }
    results["ceiling/log_likelihood"] = (np.asarray(ceiling(r, s.bins)) + np.log(SHARE)) @ SHARE / 6
    report(out, {"preset": preset, "seed": seed, "settings": s}, results | PUBLISHED, note=UNITS)
    draw(shares).savefig(out / "toy.png")
    curves({"aquamam": history, "ipdf": ipdf_history}, s).savefig(out / "toy_curves.png")


if __name__ == "__main__":
    command_line(main, __doc__)
