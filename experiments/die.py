"""The pose of a die from one image: AQuaMaM, IPDF, and the library's default density.

    python -m experiments.die --preset cpu --out out/die

``cpu`` has 32-pixel images and a transformer of width 96, and takes about 8 minutes a model.
Expect a median error near 2°, and a higher log-likelihood from the default than from AQuaMaM.
IPDF has too few negatives there to learn the task, so its row is no comparison: see --negatives.
``paper`` is the published size (14.01 and 4.32°), for a GPU. Run it again to resume it.
"""

from dataclasses import replace
from pathlib import Path

import jax.numpy as jnp
import numpy as np

from experiments import rendered
from experiments.report import UNITS, Preset, Seed, command_line, report
from manijax import data, metrics
from manijax.geometry import so3

PUBLISHED = {
    "published_aquamam/log_likelihood": 14.01,
    "published_aquamam/mean_error_deg": 4.32,
    "published_ipdf/log_likelihood": 12.29,
    "published_ipdf/mean_error_deg": 4.57,
}


def main(
    out: Path,
    preset: Preset = "cpu",
    models: tuple[str, ...] = rendered.MODELS,
    seed: Seed = 0,
    negatives: int | None = None,
) -> None:
    """``negatives`` replaces the preset's count of wrong rotations that IPDF learns against."""
    settings = rendered.presets(steps_per_epoch=400, seed=seed)[preset]
    settings = replace(settings, negatives=negatives or settings.negatives)
    # The five, face on, looks the same after each quarter turn. A corner shows three faces.
    five = so3.exp(jnp.array([[0, 0, 0.4 + k * np.pi / 2] for k in range(4)]))
    corner = so3.exp(jnp.array([[0.6, -0.7, 0.2]]))
    images = data.render_die(jnp.stack([five[0], corner[0]]), settings.size)
    results: dict[str, float] = {}
    drawn = {}
    for name, model, row in rendered.trained(
        data.render_die, settings, models, out, preset == "paper"
    ):
        test, likelihood, mode = rendered.scores(model, data.render_die, settings)
        error = np.asarray(metrics.error_deg(mode, test))
        half_turn = np.asarray(metrics.error_deg(test, jnp.eye(3))) > 170
        drawn[name] = rendered.samples(model, images, settings)
        near = metrics.error_deg(drawn[name][:, :1], five) < 15
        row |= {
            "log_likelihood": likelihood.mean().item(),
            "log_likelihood_on_ipdf_tests": likelihood[: settings.ipdf_tests].mean().item(),
            "median_error_deg": np.median(error),
            "half_turn_median_error_deg": np.median(error[half_turn]),
            "mean_error_deg": error.mean(),
            "five_least_share": near.mean(0).min().item(),
            "corner_share": metrics.accuracy(drawn[name][:, 1], corner, 15).item(),
        }
        results |= {f"{name}/{key}": value for key, value in row.items()}
    rendered.figure(images, drawn, [five, corner]).savefig(out / "die.png")
    note = f"{UNITS} Shares are of samples within 15° of a pose that gives the image."
    report(
        out, {"preset": preset, "seed": seed, "settings": settings}, results | PUBLISHED, note=note
    )


if __name__ == "__main__":
    command_line(main, __doc__)
