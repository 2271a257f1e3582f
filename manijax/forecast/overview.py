"""One figure of a forecaster at work."""

from matplotlib.figure import Figure

from manijax import forecast, plot
from manijax.data import Trajectory


def overview(model: forecast.Forecaster, shown: Trajectory, result: forecast.Evaluation) -> Figure:
    """A rolling forecast of one trajectory, above the errors and the calibration of all."""
    figure = Figure(figsize=(12, 6), dpi=90, layout="constrained")
    above, below = figure.subfigures(2, squeeze=False).flat
    predicted = forecast.forecast(model, shown, rolling=True, radius=True)
    plot.forecast(shown, predicted, figure=above)
    left, right = below.subfigures(1, 2)
    plot.errors(result, figure=left)
    plot.calibration(result.calibration, title="Calibration at the full horizon", figure=right)
    return figure
