"""Parts that have learned, with their forecasts of the windows that each fold held out."""

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float

from manijax.forecast import blend, novelty, ridge, spread, steady
from manijax.forecast.arrays import angle_deg, lengths, offsets
from manijax.forecast.examples import Examples, Split
from manijax.forecast.network import ROWS, Copy, Network
from manijax.forecast.predictor import Blended, Parts
from manijax.forecast.ridge import Signals, World

BASELINES = ("persistence", "constant_velocity", "linear")
_SPEEDS = (1, 0.55, 0.75, 1.35, 1.8)
# The most windows that a ridge learns from, and that each copy has for the network.
_WINDOWS, _COPIED = 16_384, ROWS // (2 * len(_SPEEDS))


def _read(signals: Signals, examples: Examples) -> Examples:
    return examples._replace(window=signals(examples.window))


def cut(data: Split, lags: np.ndarray, use_signals: bool) -> tuple[Signals, Examples, Examples]:
    """The windows to learn from and to validate on, with their signals centred or left out."""
    known, held = data.training(lags, use_signals, _WINDOWS), data.validation(lags, use_signals)
    centre = known.window.signals.mean((0, 1), float).astype(np.float32)
    signals = Signals(centre, np.full_like(centre, use_signals))
    return signals, _read(signals, known), _read(signals, held)


@dataclass(frozen=True)
class Trial:
    """``world`` has the axes that any part reads, and ``weights`` is the parts' best blend."""

    lags: np.ndarray
    world: World
    parts: Parts
    penalties: ridge.Penalties
    known: Examples
    held: Examples
    forecasts: blend.Forecasts
    weights: blend.Weights

    @staticmethod
    def of_simple_methods(
        lags: np.ndarray,
        knots: np.ndarray,
        world: World,
        signals: Signals,
        known: Examples,
        held: Examples,
    ) -> "Trial":
        constant = steady.fit(lags, knots, held)
        linear, penalties = ridge.fit(known, held, world)
        forecasts = blend.gather(constant(held.window), linear.held_out(held), None)
        weights = blend.best_weights(forecasts, held.moves)
        parts = Parts(signals, constant, linear, None)
        return Trial(lags, world, parts, penalties, known, held, forecasts, weights)

    def copies(self, forward: Split, backward: Split) -> list[Copy]:
        """The recordings at several speeds, forward and backward, each with a ridge of its own."""
        signals = self.parts.signals
        copies: list[Copy] = []
        for data, sign in ((forward, 1), (backward, -1)):
            for speed in _SPEEDS:
                some = _read(signals, data.training(self.lags, signals.read.any(), _COPIED, speed))
                if not copies:
                    copies.append(Copy(some, self.parts.ridge, 1))
                elif some.folds.any(0).all():
                    linear = ridge.fit(some, self.penalties, self.world, rounds=1)[0]
                    copies.append(Copy(some, linear, sign * speed))
        return copies

    def with_network(self, network: Network) -> "Trial":
        constant, _, linear = self.forecasts.swapaxes(0, 1)
        forecasts = blend.gather(constant, linear, network.held_out(self.held))
        weights = blend.best_weights(forecasts, self.held.moves)
        parts = replace(self.parts, network=network)
        return replace(self, world=network.world, parts=parts, forecasts=forecasts, weights=weights)

    def _misses(self, weights: blend.Weights) -> Float[np.ndarray, "windows 6"]:
        predicted = blend.mixed(weights[:, -1:], self.forecasts[:, :, -1:])
        return offsets(predicted, self.held.moves[:, -1:])[:, 0]

    def errors(self, weights: blend.Weights | None = None) -> Float[np.ndarray, " 2"]:
        """A blend's mean error at the horizon, by default the best's: in metres, and in degrees."""
        position, turn = lengths(self._misses(self.weights if weights is None else weights)).T
        return np.array([position.mean(), angle_deg(turn).mean()])

    def network_errors(self) -> Float[np.ndarray, " 2"]:
        """Those of the best blend of the network's two forecasts."""
        weights = np.zeros_like(self.weights[:, -1:])
        weights[-2:] = blend.best_weights(self.forecasts[:, -2:, -1:], self.held.moves[:, -1:])
        return self.errors(weights)

    def log_likelihood(self, method: blend.Blend) -> float:
        """Of the rotation at the horizon."""
        scale = method.scale(self.held.window, self.forecasts)[:, -1, 3:, 3:]
        misses = self._misses(method.weights)[:, 3:]
        return float(spread.judged(misses, scale, method.spread.freedom)[0].mean())

    def calibrated(self, slowest: float) -> Blended:
        weights = {"model": self.weights} | {k: blend.only(k, self.forecasts) for k in BASELINES}
        blends = {k: blend.calibrated(w, self.forecasts, self.held) for k, w in weights.items()}
        familiar, signals = novelty.fit(self.known.window, self.world), self.parts.signals.read
        lags = tuple(self.lags.tolist())
        return Blended(self.parts, blends, familiar, lags, slowest, bool(signals.any()))
