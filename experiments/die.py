"""The pose of a die from one image: AQuaMaM, IPDF, and the library's default density.

    python -m experiments.die --preset cpu --out out/die

``cpu`` has 32-pixel images and a transformer of width 96, and trains each model for the same time,
about 6 minutes of one core. Expect the highest log-likelihood from the default, about 12.5.
``paper`` is the published size (14.01 and 4.32°), for a GPU. Run it again to resume it.
"""

from pathlib import Path

import jax.numpy as jnp
import numpy as np
import tyro

from experiments import rendered
from experiments.report import UNITS, Preset, Seed, command_line, report
from manijax import data, metrics
from manijax.geometry import so3, symmetry

PUBLISHED = {
    "published_aquamam/log_likelihood": 14.01,
    "published_aquamam/mean_error_deg": 4.32,
    "published_ipdf/log_likelihood": 12.29,
    "published_ipdf/mean_error_deg": 4.57,
}

# Two images look alike if no pixel differs by more than this share of white.
_ALIKE = 0.15


def has_double(r: rendered.Rotations, size: int) -> np.ndarray:
    """Whether the die looks alike after some other turn that leaves a cube as it is."""
    turns = np.asarray(symmetry.group("O"))
    counts = []
    for pose in np.asarray(r):
        images = np.asarray(data.render_die(pose @ turns, size))
        gaps = np.abs(images - np.asarray(data.render_die(pose, size))).max((1, 2, 3))
        counts.append(np.sum(gaps < _ALIKE))
    return np.array(counts) > 1


def main(
    out: Path,
    preset: Preset = "cpu",
    models: tuple[str, ...] = rendered.MODELS,
    seed: Seed = 0,
    sizes: tyro.conf.OmitArgPrefixes[rendered.Sizes] = rendered.Sizes(),  # noqa: B008
) -> None:
    settings = sizes.applied(rendered.presets(steps=5000, seed=seed)[preset])
    doubled = has_double(rendered.poses(settings)[2], settings.size)
    # The five, face on, looks the same after each quarter turn. A corner shows three faces.
    five = so3.exp(jnp.array([[0, 0, 0.4 + k * np.pi / 2] for k in range(4)]))
    corner = so3.exp(jnp.array([[0.6, -0.7, 0.2]]))
    images = data.render_die(jnp.stack([five[0], corner[0]]), settings.size)
    results: dict[str, float] = {}
    drawn = {}
    for name, model, row in rendered.trained(
        data.render_die, settings, models, out, preset == "paper"
    ):
        test, mode, scores = rendered.scores(model, data.render_die, settings)
        error = np.asarray(metrics.error_deg(mode, test))
        half_turn = np.asarray(metrics.error_deg(test, jnp.eye(3))) > 170
        drawn[name] = rendered.samples(model, images, settings)
        near = metrics.error_deg(drawn[name][:, :1], five) < 15
        alike = doubled[: len(test)]
        row |= scores | {
            "median_error_deg": np.median(error),
            "half_turn_median_error_deg": np.median(error[half_turn]),
            "mean_error_deg": error.mean(),
            "mean_error_from_alike_views_deg": np.mean(error * alike),
            "alike_views_share": alike.mean(),
            "five_least_share": near.mean(0).min().item(),
            "corner_share": metrics.accuracy(drawn[name][:, 1], corner, 15).item(),
        }
        results |= {f"{name}/{key}": value for key, value in row.items()}
    rendered.figure(images, drawn, [five, corner]).savefig(out / "die.png")
    note = (
        f"{UNITS} A view is alike if another pose gives the same image. The other shares are of "
        "samples within 15° of a pose that gives the image."
    )
    report(
        out, {"preset": preset, "seed": seed, "settings": settings}, results | PUBLISHED, note=note
    )


if __name__ == "__main__":
    command_line(main, __doc__)
