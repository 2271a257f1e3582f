"""A fitted forecaster."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from rich.console import RenderableType
from scipy import special

from manijax._core.errors import DataError, option
from manijax.data.trajectory import Trajectory
from manijax.evaluation import AdaptiveConformal, Column, ScoreTable, spaced
from manijax.forecast.predictor import Ahead, Predictor
from manijax.forecast.recordings import duration, stretches_of
from manijax.forecast.windows import SLACK, Motion, Recording

_COLUMNS = {
    "rotation_deg": Column("rotation", "{:.3g}°"),
    "position_m": Column("position", "{:.3g} m"),
    "log_likelihood": Column("log-likelihood", "{:.2f}"),
}


@dataclass(frozen=True, eq=False, repr=False)
class Forecaster:
    """Future poses from past motion. Build one with `fit`.

    ``rich.print`` shows how it compared with the simple methods on validation data.

    Attributes:
        predictors: the best first, then fallbacks that read less. The last needs poses at ``rate``
            and nothing else.
        rate: the steps a second that it reports in.
        history, horizon: how many poses at that rate it looks back over, and forecasts.
        row_rate: the rate that the commands give to files with no time stamps.
        gap: the longest step between poses that it bridges, in seconds.
        signals: the names of those that it reads.
        positions: false if it learned from orientations alone.
        about: what it reads, what it learned from, and how it validated.
    """

    predictors: tuple[Predictor, ...]
    rate: float
    history: int
    horizon: int
    row_rate: float
    gap: float
    signals: tuple[str, ...]
    positions: bool
    about: Mapping[str, Any]

    @property
    def span(self) -> float:
        """The seconds of history that a forecast needs."""
        return (self.history - 1) / self.rate

    @property
    def knots(self) -> Ahead:
        """The seconds ahead that it predicts and adapts at. Others are interpolated."""
        return np.asarray(self.predictors[0].parts.knots)

    def seconds_ahead(self, ahead: float | None) -> float:
        """``ahead`` if it is in range, or by default the horizon."""
        most = self.horizon / self.rate
        if ahead is not None and not 0 <= ahead <= most * (1 + SLACK):
            raise ValueError(f"{option('ahead', ahead)} must be from 0 to the horizon, {most:g} s")
        return most if ahead is None else float(ahead)

    def motion(self, recordings: Sequence[Recording]) -> Motion:
        return Motion.of(recordings, self.signals, self.gap)

    def last_stretch(self, trajectory: Trajectory) -> Trajectory:
        """What a forecast past the trajectory's end reads."""
        last = stretches_of(trajectory, self.gap, self.signals)[-1]
        if duration(last) < self.span * (1 - SLACK):
            where = "it" if len(last) == len(trajectory) else "the stretch after its last gap"
            cause = f"the history needs {self.span:g} s, and {where} has {duration(last):.4g} s"
            raise DataError(trajectory.name, f"too short: {cause}")
        return last

    def adaptation(self, shape: tuple[int, ...]) -> AdaptiveConformal:
        """Fresh factors on its regions, in motion and at rest."""
        # With heavy tails, a region must grow more to hold more. New recordings seldom have light.
        freedom = min(float(self.predictors[0].blends["model"].errors.freedom), 6)
        tail = np.log(special.fdtri(3, freedom, 0.99) / special.fdtri(3, freedom, 0.9))
        # Forecasts within one horizon miss together.
        return AdaptiveConformal(shape, groups=2, step=tail / 2, overlap=self.horizon)

    def __repr__(self) -> str:
        return f"Forecaster(rate={self.rate:g}, history={self.history}, horizon={self.horizon})"

    def __rich__(self) -> RenderableType:
        about = self.about
        lines = [f"Validated on {about['validated_on']}."]
        lines.append(f"It reads {'; '.join(about['inputs'])}.")
        for block, shares in about["blend"].items():
            used = [
                f"{share:.0%} {name}" for name, share in spaced(shares).items() if share > 0.005
            ]
            lines.append(f"Its {block} is {', '.join(used)}.")
        lines.append(about["verdict"])
        title = f"Mean validation error, {about['horizon_s']:.3g} s ahead"
        return ScoreTable(spaced(about["validation"]), _COLUMNS, title, "\n".join(lines))
