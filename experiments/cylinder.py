"""The pose of a cylinder, whose symmetry is continuous: each image allows two curves of poses.

    python -m experiments.cylinder --preset cpu --out out/cylinder

``cpu`` is the die's size with fewer steps, and takes about 3 minutes a model. Expect
log-likelihoods of 4 to 7. ``paper`` is the published size (7.24), for a GPU, and resumes.
"""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from experiments import rendered
from experiments.report import UNITS, Preset, Seed, command_line, report
from manijax import data
from manijax.density import BallChart, Bins
from manijax.geometry import so3, sphere
from manijax.geometry.charts.protocol import spelt

PUBLISHED = {"published_aquamam/log_likelihood": 7.24, "published_ipdf/log_likelihood": 5.94}


def symmetries(count: int) -> Float[Array, "2*count 3 3"]:
    """Turns about the axis, each also end over end."""
    turns = so3.exp((jnp.arange(count)[:, None] + 0.5) * jnp.array([0, 0, 2 * np.pi / count]))
    return jnp.concatenate([turns, turns * jnp.array([1, -1, -1])])


def ceiling(poses: Float[Array, "n 3 3"], bins: int = 500, count: int = 50_000) -> float:
    """The most that `Bins` on the ball can score, by Monte Carlo along each pose's two curves.

    The best model gives each cell the share of the curves that lies in it. A continuous density
    has no ceiling but what the pixels can tell.
    """
    conditional = Bins(bins)
    orbit = symmetries(count)

    @jax.jit
    def cells(r: Array) -> tuple[Array, Array]:
        poses = jnp.matmul(r, orbit, precision="highest")
        values, log_jacobian, limits = spelt(BallChart(so3.SO3()), poses)
        index = conditional.index(values, limits)
        return index, log_jacobian - jnp.log(conditional.span(index, limits)[1]).sum(-1)

    best = []
    for index, log_height in map(cells, poses):
        share = np.unique(np.ravel_multi_index(index.T, (bins,) * 3), return_counts=True)[1] / len(
            index
        )
        best.append(share @ np.log(share) + np.mean(log_height, where=np.isfinite(log_height)))
    return float(np.mean(best))


def main(
    out: Path, preset: Preset = "cpu", models: tuple[str, ...] = rendered.MODELS, seed: Seed = 0
) -> None:
    settings = rendered.presets(steps=2000, seed=seed, smoke_steps=150)[preset]
    render = data.render_cylinder
    shown = so3.exp(jnp.array([[0.9, 0.5, 0.0], [-0.4, 1.3, 0.3]]))
    images = render(shown, settings.size)
    results: dict[str, float] = {}
    drawn = {}
    for name, model, row in rendered.trained(render, settings, models, out, preset == "paper"):
        test, mode, scores = rendered.scores(model, render, settings)
        tilt = np.degrees(sphere.distance(mode[..., 2], test[..., 2]))
        row |= scores | {"median_axis_error_deg": np.median(np.minimum(tilt, 180 - tilt))}
        results |= {f"{name}/{key}": value for key, value in row.items()}
        drawn[name] = rendered.samples(model, images, settings)
    results["ceiling_500_bins/log_likelihood"] = ceiling(test[: 2 if preset == "smoke" else 64])
    rendered.figure(images, drawn, [r @ symmetries(8) for r in shown]).savefig(out / "cylinder.png")
    report(
        out, {"preset": preset, "seed": seed, "settings": settings}, results | PUBLISHED, note=UNITS
    )


if __name__ == "__main__":
    command_line(main, __doc__)
