"""Next month's trace-normalised covariance of eight exchange rates.

    python -m experiments.covariance --preset cpu --data DIR --out out/covariance

DIR holds covariance/exchange_rate.txt.gz (Lai et al. 2018). A month is 21 days of log returns, and
some months are singular. The months are split 60/20/20 in time. ``cpu`` and ``paper`` are the same,
and take under a minute. With so few months, expect the moving average to be hard to beat.
"""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from matplotlib.figure import Figure

from experiments.report import Preset, Seed, command_line, report
from manijax import nn, train
from manijax.geometry import TracePSD

DAYS = 21
HISTORY = 6


def monthly(rates: np.ndarray) -> np.ndarray:
    returns = np.diff(np.log(rates), axis=0)
    blocks = returns[: len(returns) // DAYS * DAYS].reshape(-1, DAYS, rates.shape[1])
    centred = blocks - blocks.mean(1, keepdims=True)
    covariance = centred.mT @ centred
    return covariance / np.trace(covariance, axis1=1, axis2=2)[:, None, None]


def moving_average(months: np.ndarray, share: float) -> np.ndarray:
    """Entry t averages months up to t, and so is a forecast of month t + 1."""
    result = months.copy()
    for t in range(1, len(months)):
        result[t] = share * months[t] + (1 - share) * result[t - 1]
    return result


def main(data: Path, out: Path, preset: Preset = "cpu", seed: Seed = 0) -> None:
    out.mkdir(parents=True, exist_ok=True)
    months = monthly(np.loadtxt(data / "covariance" / "exchange_rate.txt.gz", delimiter=","))
    manifold = TracePSD(months.shape[-1], nearest=True)
    targets = np.arange(HISTORY, len(months))
    fitting, valid, test = np.split(targets, [int(0.6 * len(targets)), int(0.8 * len(targets))])

    def squared(forecast: np.ndarray, t: np.ndarray) -> np.ndarray:
        return np.sum((forecast - months[t]) ** 2, (1, 2))

    shares = np.linspace(0.05, 1, 20)
    share = min(shares, key=lambda s: squared(moving_average(months, s)[valid - 1], valid).mean())
    average = moving_average(months, share)

    def inputs(t: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each token starts at the moving average, and is told how its month differed from it."""
        seen = t[:, None] - np.arange(HISTORY, 0, -1)
        return (
            average[seen],
            10 * (months - average)[seen].reshape(*seen.shape, -1),
            months[seen + 1],
        )

    def loss(
        model: nn.Transformer, batch: tuple[jax.Array, ...], key: jax.Array | None
    ) -> jax.Array:
        start, extra, truth = batch
        errors = ((model(start, extra, key=key) - truth) ** 2).sum((2, 3))
        # Only the last token of a validation window is sure to lie past the training months.
        return errors[:, -1].mean() if key is None else errors.mean()

    model = nn.Transformer(
        nn.Projected(manifold),
        width=32,
        depth=1,
        dropout=0.2,
        features=months[0].size,
        causal=True,
        relative=False,
        rngs=nnx.Rngs(seed),
    )
    epochs = 1 if preset == "smoke" else 100
    config = train.Config(
        epochs=epochs, batch_size=32, learning_rate=1e-4, weight_decay=0.1, seed=seed
    )
    model, _ = train.fit(model, loss, inputs(fitting), inputs(valid), config)

    forecasts = {
        "model": np.asarray(nnx.jit(lambda m, *a: m(*a))(model, *inputs(test)[:2]))[:, -1],
        "moving_average": average[test - 1],
        "persistence": months[test - 1],
    }
    figure = Figure(figsize=(8, 3.4), dpi=90, layout="constrained")
    axes = figure.subplots()
    metrics = {}
    for name, forecast in forecasts.items():
        errors = squared(forecast, test)
        metrics[f"{name}/frobenius"] = np.sqrt(errors).mean()
        metrics[f"{name}/mse"] = errors.mean() / months[0].size
        metrics[f"{name}/violation"] = manifold.violation(jnp.asarray(forecast)).max()
        axes.plot(test, np.sqrt(errors), label=name.replace("_", " "), lw=1)
    axes.set(xlabel="month", ylabel="Frobenius error", title="Test months")
    axes.legend()
    figure.savefig(out / "covariance.png")
    singular = int(np.sum(np.linalg.eigvalsh(months)[:, 0] < 1e-12))
    facts = {"months": len(months), "singular": singular, "average_share": float(share)}
    report(out, {"preset": preset, "seed": seed, "training": config, **facts}, metrics)
    print("Least error:", min(forecasts, key=lambda name: metrics[f"{name}/mse"]))


if __name__ == "__main__":
    command_line(main, __doc__)
