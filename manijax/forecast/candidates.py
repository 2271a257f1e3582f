"""Parts that have learned, with their out-of-fold forecasts, on which every choice is made."""

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Array, Float

from manijax.forecast import blend, constant_velocity, error_model, ridge, selection
from manijax.forecast.blend import BASELINES, Blend, Forecasts, Parts, Weights
from manijax.forecast.compiled import over_rows
from manijax.forecast.network import Network
from manijax.forecast.novelty import NoveltyDetector
from manijax.forecast.prediction import rotation_density
from manijax.forecast.predictor import Predictor
from manijax.forecast.relative_poses import COORDINATES, pose_errors, to_matrices
from manijax.forecast.ridge import WorldAxes
from manijax.forecast.splitting import Examples, Split
from manijax.forecast.windows import Inputs


def _compared(predicted: Float[Array, "n 6"], true: Float[Array, "n 6"]) -> tuple[Array, Array]:
    """The residuals, and their `pose_errors`."""
    predicted = to_matrices(predicted)
    true = to_matrices(true)
    return COORDINATES.offset(predicted, true), pose_errors(predicted, true)


def _log_likelihoods(method: Blend, valid: Examples, forecasts: Forecasts) -> Float[Array, " n"]:
    poses = to_matrices(blend.mixed(method.weights, forecasts)[:, -1])
    scale = method.scale(valid.window, forecasts)[:, -1]
    true = to_matrices(valid.targets[:, -1])[:, :3, :3]
    return rotation_density(poses, scale, method.errors.freedom).log_prob(true)


@dataclass(frozen=True)
class Candidate:
    """A predictor before its calibration.

    Attributes:
        axes: those of the world that any part reads.
        forecasts: each part's of ``valid``, by the fold that did not learn from it.
        weights: the parts' best blend.
    """

    inputs: Inputs
    axes: WorldAxes
    parts: Parts
    penalties: ridge.Penalties
    train: Examples
    valid: Examples
    forecasts: Forecasts
    weights: Weights

    @staticmethod
    def of_simple_methods(
        split: Split, axes: WorldAxes | None = None, *, fine: bool, signals: bool
    ) -> "Candidate":
        """``fine`` and ``signals`` say what it reads. Without ``axes``, those are chosen."""
        inputs = split.inputs(fine, signals)
        train = split.training(inputs)
        valid = split.validation(inputs)
        if axes is None:
            axes = selection.axes_for_ridge(train, valid, split.across)
        constant, its_own = constant_velocity.fit(np.array(inputs.lags), split.timing.knots, valid)
        linear, penalties = ridge.fit(train, valid, axes)
        forecasts = np.stack(blend.in_order(its_own, linear.out_of_fold(valid), None), 1)
        weights = blend.best_weights(forecasts, valid.targets)
        parts = Parts(constant, linear, None)
        return Candidate(inputs, axes, parts, penalties, train, valid, forecasts, weights)

    def with_network(self, network: Network) -> "Candidate":
        heads = over_rows(Network.__call__, self.valid.window, given=(network,))[self.valid.folds]
        constant, _, linear = self.forecasts.swapaxes(0, 1)
        forecasts = np.stack(blend.in_order(constant, linear, heads), 1)
        weights = blend.best_weights(forecasts, self.valid.targets)
        parts = replace(self.parts, network=network)
        return replace(self, axes=network.axes, parts=parts, forecasts=forecasts, weights=weights)

    @property
    def positions(self) -> bool:
        """Whether it has seen any."""
        return bool(self.train.targets[..., :3].any())

    def window_errors(self, weights: Weights) -> Float[np.ndarray, "windows 2"]:
        """A blend's at the horizon: in metres, and in degrees."""
        predicted = blend.mixed(weights[:, -1:], self.forecasts[:, :, -1:])[:, 0]
        return over_rows(_compared, predicted, self.valid.targets[:, -1])[1].astype(float)

    def errors(self, weights: Weights) -> selection.Errors:
        return self.window_errors(weights).mean(0)

    def or_ridge(self) -> "Candidate":
        """With the ridge alone, for each block where the blend's gain on it may be chance."""
        linear = blend.only("linear", self.forecasts)
        errors = self.window_errors(self.weights), self.window_errors(linear)
        is_better = selection.beats(*errors, self.valid.folds)
        return replace(self, weights=np.where(is_better, self.weights, linear))

    def network_weights(self) -> Weights:
        """At the horizon, the best blend of the network's two forecasts alone."""
        weights = np.zeros_like(self.weights[:, -1:])
        targets = self.valid.targets[:, -1:]
        weights[-2:] = blend.best_weights(self.forecasts[:, -2:, -1:], targets)
        return weights

    def log_likelihood(self, method: Blend) -> float:
        """The mean for the rotation at the horizon."""
        scores = over_rows(_log_likelihoods, self.valid, self.forecasts, given=(method,))
        return float(scores.mean(dtype=float))

    def _calibrated(self, weights: Weights) -> Blend:
        window, targets, folds = self.valid
        predicted = blend.mixed(weights, self.forecasts)
        residuals, _ = over_rows(_compared, predicted.reshape(-1, 6), targets.reshape(-1, 6))
        sizes = over_rows(blend.error_sizes, window, self.forecasts, given=(weights,))
        return Blend(weights, error_model.fit(sizes, residuals.reshape(targets.shape), folds))

    def calibrated(self) -> Predictor:
        blends = {name: self._calibrated(blend.only(name, self.forecasts)) for name in BASELINES}
        blends["model"] = self._calibrated(self.weights)
        novelty = NoveltyDetector.fit(self.train.window, self.axes)
        return Predictor(self.parts, blends, novelty, self.inputs, self.positions)
