"""Scoring the model beside each method alone, up to the symmetry."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float

from manijax._core.batches import take
from manijax._core.errors import option
from manijax._core.progress import reporting
from manijax.data import Photographs
from manijax.density import highest_density_region
from manijax.evaluation import Column, ScoreTable, spaced
from manijax.geometry.symmetry import Symmetry
from manijax.pose import beliefs, conventions
from manijax.pose.beliefs import Belief
from manijax.pose.calibration import ROWS, RawPredictions
from manijax.pose.model import Batch, Estimator
from manijax.pose.pixels import checksums
from manijax.pose.prediction import warn_of_novelty

log = logging.getLogger("manijax")
Scores = Mapping[str, Mapping[str, float]]
_COLUMNS = {
    "images": Column("images", "{:,.0f}"),
    "median_deg": Column("median", "{:.1f}°"),
    "mean_deg": Column("mean", "{:.1f}°"),
    "within_15_deg": Column("≤ 15°", "{:.1%}"),
    "radius_90_deg": Column("radius", "{:.1f}°"),
    "coverage_90": Column("holds", "{:.1%}"),
    "log_likelihood": Column("log-lik.", "{:.2f}"),
}
_VISIBLE = {"under_half": (0, 0.5), "50_to_90": (0.5, 0.9), "over_90": (0.9, np.inf)}
_NOTE = (
    "Errors are up to the symmetry. The radius is the median 90% radius, which should hold 90%.\n"
    "Log-likelihoods are in nats on SO(3) of volume π², where uniform is -2.29."
)


class Measures(NamedTuple):
    """One method's, on each image. A baseline has errors alone."""

    errors_deg: Float[np.ndarray, " n"]
    radius_deg: Float[np.ndarray, " n"] | None = None
    log_likelihood: Float[np.ndarray, " n"] | None = None

    def summary(self) -> dict[str, float]:
        scores = {
            "images": len(self.errors_deg),
            "median_deg": np.median(self.errors_deg),
            "mean_deg": np.mean(self.errors_deg),
            "within_15_deg": np.mean(self.errors_deg <= 15),
        }
        if self.radius_deg is not None and self.log_likelihood is not None:
            scores["radius_90_deg"] = np.median(self.radius_deg)
            scores["coverage_90"] = np.mean(self.errors_deg <= self.radius_deg)
            scores["log_likelihood"] = np.mean(self.log_likelihood)
        return {name: round(float(score), 4) for name, score in scores.items()}


@jax.jit
def _log_likelihood(belief: Belief, symmetry: Symmetry, true: Array) -> Array:
    return beliefs.density(belief, [symmetry]).log_prob(true)


@jax.jit
def _region_level(belief: Belief, symmetry: Symmetry) -> Array:
    """The least log-density in the smallest region that holds 90%."""
    density = beliefs.density(belief, [symmetry])
    return highest_density_region(density, jax.random.key(0), 0.9, count=99).level


def measure(
    model: Estimator, raw: RawPredictions, number: int, true: np.ndarray
) -> dict[str, Measures]:
    """Of the mixture and each method, on a batch of one object."""
    symmetry = model.symmetries[number]
    measures = {}
    for row, name in enumerate(ROWS):
        belief, poses, radius = model._answer(raw, number, row)
        errors = np.degrees(symmetry.distance(poses, true))
        measures[name] = Measures(errors, radius, _log_likelihood(belief, symmetry, true))
    return measures


def table(scores: Scores) -> ScoreTable:
    return ScoreTable(spaced(scores), _COLUMNS)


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
        return ScoreTable(self.scores, _COLUMNS).metrics()

    def __str__(self) -> str:
        return f"{table(self.scores)}\n\n{self.note}"


def _subsets(model: Estimator, photographs: Photographs) -> dict[str, np.ndarray]:
    """The rows of each object, and of each degree of visibility."""
    subsets = {}
    if len(model.objects) > 1:
        subsets = {f"object_{name}": photographs.objects == name for name in model.objects}
    for name, (least, most) in _VISIBLE.items():
        subsets[f"visible_{name}"] = (photographs.visible >= least) & (photographs.visible < most)
    return {name: rows for name, rows in subsets.items() if rows.any()}


def evaluate(model: Estimator, photographs: Photographs, *, progress: bool = False) -> Evaluation:
    """Score the model and each of its methods on photographs that it was not fitted to."""
    if np.isnan(photographs.poses).any():
        raise ValueError("an evaluation needs the pose of every image")
    photographs = model._as_fitted(photographs)
    true = conventions.true_poses(photographs, model.convention)
    if stated := conventions.others(photographs, model.convention):
        message = "these poses are read as %s, and not as the model's %s: %s chooses"
        log.warning(message, stated, model.convention, option("conventions", flag="convention"))

    def of_batch(batch: Batch) -> tuple[Any, ...]:
        measures = measure(model, batch.raw, batch.number, true[batch.rows])
        belief = model.calibration.apply(batch.raw, batch.number, 0)
        level = _region_level(belief, model.symmetries[batch.number])
        return measures, level, model._is_unfamiliar(batch), checksums(batch.images)

    with reporting(progress):
        measures, levels, unfamiliar, sums = model._each(photographs, of_batch)
    if seen := np.isin(sums, model.checksums).sum():
        message = "the model was fitted to %d or more of these %d images, which flatters it"
        log.warning(message, seen, len(photographs))
    warn_of_novelty(photographs, unfamiliar)

    own = measures["model"]
    held = float(np.mean(own.log_likelihood >= levels))
    scores = {name: measures[name].summary() for name in ROWS}
    scores["model"]["region_coverage_90"] = round(held, 4)
    for name, rows in _subsets(model, photographs).items():
        scores[name] = take(own, rows).summary()
    note = f"The model's smallest 90% region holds {held:.1%}.\n{_NOTE}"
    note += f"\nFitted to {model.about['images']}."
    return Evaluation(scores, own.errors_deg, own.radius_deg, note)
