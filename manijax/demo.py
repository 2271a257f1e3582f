"""The main job from end to end, on simulated data."""

from pathlib import Path

from matplotlib.figure import Figure

from manijax import forecast, plot
from manijax.data import Trajectory, tumbling_body, write_tum
from manijax.store import save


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


def run(out: Path, *, steps: int) -> forecast.Evaluation:
    """Train on 120 tumbling bodies and score 20 others. Save the model, one body and a plot."""
    out.mkdir(parents=True, exist_ok=True)
    unseen = [tumbling_body(seed) for seed in range(20)]
    model, record = forecast.fit([tumbling_body(seed) for seed in range(20, 140)], steps=steps)
    save(out / "model", model, overwrite=True)
    if record.ended == "interrupted":
        raise KeyboardInterrupt
    result = forecast.evaluate(model, unseen)
    write_tum(out / "body.tum", unseen[0])
    overview(model, unseen[0], result).savefig(out / "forecast.png")
    return result
