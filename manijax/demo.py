"""The main job from end to end, on simulated data."""

from pathlib import Path

from manijax import forecast, plot
from manijax.data import tumbling_body, write_tum
from manijax.store import save


def run(out: Path, *, steps: int) -> forecast.Evaluation:
    """Train on 300 tumbling bodies and score 20 others. Save the model, one body and a plot."""
    out.mkdir(parents=True, exist_ok=True)
    unseen = [tumbling_body(seed) for seed in range(20)]
    model, _ = forecast.fit([tumbling_body(seed) for seed in range(20, 320)], steps=steps)
    result = forecast.evaluate(model, unseen)
    save(out / "model", model, overwrite=True)
    write_tum(out / "body.tum", unseen[0])
    predicted = forecast.forecast(model, unseen[0], rolling=True)
    figure = plot.forecast(unseen[0], predicted, result.seconds, result.rotation_deg)
    figure.savefig(out / "forecast.png")
    return result
