"""Forecast poses from their own history: fit, forecast, evaluate, and run live."""

from manijax.forecast.evaluation import Evaluation, evaluate
from manijax.forecast.fitting import fit
from manijax.forecast.forecasting import Forecast, forecast
from manijax.forecast.model import Forecaster
from manijax.forecast.stream import Estimate, Stream

__all__ = [
    "Estimate",
    "Evaluation",
    "Forecast",
    "Forecaster",
    "Stream",
    "evaluate",
    "fit",
    "forecast",
]
