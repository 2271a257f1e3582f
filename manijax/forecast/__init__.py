"""Forecast poses from their own history: fit, forecast, evaluate."""

from manijax.forecast.evaluation import Evaluation, evaluate
from manijax.forecast.fitting import fit
from manijax.forecast.model import Forecaster
from manijax.forecast.prediction import Forecast, forecast

__all__ = ["Evaluation", "Forecast", "Forecaster", "evaluate", "fit", "forecast"]
