"""Scoring the model beside each method alone, up to the symmetry."""

import functools
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from manijax.data import Photographs
from manijax.pose import conventions
from manijax.pose.calibration import ROWS, Calibration
from manijax.pose.methods import Guesses, in_chunks
from manijax.pose.model import Estimator
from manijax.pose.peaks import Peaks
from manijax.pose.prediction import unfamiliar, warn_of_novelty

Scores = Mapping[str, Mapping[str, float]]
# For each image and each of `ROWS`: the error, the radius and the log-likelihood.
Measures = Float[np.ndarray, "n rows 3"]
_COLUMNS = {
    "images": ("images", "{:,.0f}"),
    "median_deg": ("median", "{:.1f}°"),
    "mean_deg": ("mean", "{:.1f}°"),
    "within_15_deg": ("≤ 15°", "{:.1%}"),
    "radius_90_deg": ("radius", "{:.1f}°"),
    "coverage_90": ("holds", "{:.1%}"),
    "log_likelihood": ("log-lik.", "{:.2f}"),
    "nearest_median_deg": ("nearest", "{:.1f}°"),
}
_VISIBLE = {"under_half": (0, 0.5), "50_to_90": (0.5, 0.9), "over_90": (0.9, np.inf)}
_NOTE = (
    "Errors are up to the symmetry. The radius is the median 90% radius, which should hold 90%.\n"
    "Log-likelihoods are in nats on SO(3) of volume π², where uniform is -2.29."
)


def _measure(calibration: Calibration, guesses: Guesses, objects: Any, true: Any) -> Measures:
    each = []
    for row in range(len(ROWS)):
        peaks, poses, angles = calibration.answer(guesses, objects, row)
        radius = np.quantile(angles, 0.9, 1)
        each.append([peaks.symmetry.error_deg(poses, true), radius, peaks.log_prob(true)])
    return np.array(each, float).transpose(2, 0, 1)


def _summary(measures: Float[np.ndarray, "n 3"]) -> dict[str, float]:
    errors, radii, scores = measures.T
    figures = len(errors), np.median(errors), errors.mean(), np.mean(errors <= 15)
    figures += np.median(radii), np.mean(errors <= radii), scores.mean()  # type: ignore[assignment]
    return {name: round(float(value), 4) for name, value in zip(_COLUMNS, figures)}


def held_out(calibration: Calibration, guesses: Guesses, objects: Any, poses: Any) -> Scores:
    measures = in_chunks(functools.partial(_measure, calibration), guesses, objects, poses)
    return {name: _summary(measures[:, k]) for k, name in enumerate(ROWS)}


def table(scores: Scores) -> str:
    columns = [name for name in _COLUMNS if any(name in row for row in scores.values())]
    lines = [["", *(_COLUMNS[name][0] for name in columns)]]
    for label, row in scores.items():
        cells = (_COLUMNS[name][1].format(row[name]) if name in row else "" for name in columns)
        lines.append([label.replace("_", " "), *cells])
    first, *widths = (max(map(len, column)) for column in zip(*lines))
    rows = (
        "  ".join([label.ljust(first), *map(str.rjust, cells, widths)]) for label, *cells in lines
    )
    return "\n".join(row.rstrip() for row in rows)


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Print it for a table.

    Attributes:
        scores: a row for the model and each method; then the model's, by object and by visibility.
        errors_deg: the model's error on each image.
        radius_deg: its 90% radius on each.
    """

    scores: Scores
    errors_deg: Float[np.ndarray, " n"]
    radius_deg: Float[np.ndarray, " n"]
    note: str

    def metrics(self) -> dict[str, float]:
        """A flat map from ``"row/column"`` to a number."""
        return {f"{r}/{c}": value for r, row in self.scores.items() for c, value in row.items()}

    def __str__(self) -> str:
        return f"{table(self.scores)}\n\n{self.note}"


@jax.jit
def _in_region(peaks: Peaks, true: Array) -> Array:
    """Whether the truth is in the smallest region that holds 90%."""
    samples = peaks.sample(jax.random.key(0), (9, 11))
    lower = jax.lax.map(peaks.log_prob, samples) < peaks.log_prob(true)
    return jnp.sum(lower, (0, 1)) >= 10


def evaluate(model: Estimator, photographs: Photographs) -> Evaluation:
    """Score the model and each of its methods on photographs that it was not fitted to."""
    if np.isnan(photographs.poses).any():
        raise ValueError("an evaluation needs the pose of every image")
    n, calibration = len(photographs), model.calibration
    true = conventions.true_poses(photographs, model.convention)
    if stated := conventions.others(photographs, model.convention):
        message = "these poses are read as %s, and not as the model's %s: --convention chooses"
        logging.getLogger("manijax").warning(message, stated, model.convention)
    measures, (inside, novel, repeated) = np.empty((n, len(ROWS), 3)), np.empty((3, n), bool)
    for chunk in model._chunks(photographs):
        rows, real = chunk.rows, slice(len(chunk.rows))
        poses = true[np.resize(rows, len(chunk.objects))]
        measures[rows] = _measure(calibration, chunk.guesses, chunk.objects, poses)[real]
        peaks = calibration.answer(chunk.guesses, chunk.objects, 0)[0]
        inside[rows] = np.asarray(_in_region(peaks, poses))[real]
        novel[rows] = unfamiliar(model, chunk)[real]
        repeated[rows] = chunk.guesses.pixel_distance[real] < 0.01
    repeated &= measures[:, ROWS.index("nearest_pixels"), 0] < 0.1
    if repeated.any():
        message = "the model was fitted to %d or more of these %d images, which flatters it"
        logging.getLogger("manijax").warning(message, repeated.sum(), n)
    warn_of_novelty(photographs, novel)

    scores = {name: _summary(measures[:, k]) for k, name in enumerate(ROWS)}
    scores["model"]["region_coverage_90"] = round(float(inside.mean()), 4)
    parts = {f"object_{name}": photographs.objects == name for name in model.objects}
    parts = parts if len(parts) > 1 else {}
    for name, (least, most) in _VISIBLE.items():
        parts[f"visible_{name}"] = (photographs.visible >= least) & (photographs.visible < most)
    for name, rows in parts.items():
        if rows.any():
            nearest = _summary(measures[rows, ROWS.index("nearest_pixels")])["median_deg"]
            scores[name] = _summary(measures[rows, 0]) | {"nearest_median_deg": nearest}
    note = f"The model's smallest 90% region holds {inside.mean():.1%}.\n{_NOTE}"
    note += f"\nFitted to {model.about['images']}."
    note += f" The nearest is of {sum(len(memory.images) for memory in model.memories):,}."
    return Evaluation(scores, measures[:, 0, 0], measures[:, 0, 1], note)
