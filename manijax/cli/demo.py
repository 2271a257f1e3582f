"""``manijax demo``: the forecasting job from end to end, on simulated data."""

from pathlib import Path

from manijax._core.progress import doing
from manijax.cli import outputs
from manijax.cli.models import claim


def demo(out: Path = Path("manijax-demo"), steps: int = 1000, overwrite: bool = False) -> None:
    """Simulate tumbling bodies, train on them, print the errors and draw a forecast.

    For example: manijax demo --out demo

    Args:
        out: The folder for the model, a held-out pose file and the plot.
        steps: Training steps.
        overwrite: Replace those three, if they are in the folder already.
    """
    poses = out / "body.tum"
    picture = out / "forecast.png"
    with (
        outputs.writing(poses, picture, overwrite=overwrite),
        claim(out / "model", overwrite) as folder,
    ):
        with doing("loading JAX"):
            import rich

            from manijax import forecast
            from manijax.data import tumbling_body, write_tum
            from manijax.forecast.overview import overview

        with doing("simulating"):
            bodies = [tumbling_body(seed) for seed in range(140)]
        unseen = bodies[:20]
        model, history = forecast.fit(bodies[20:], steps=steps)
        if history.ended == "interrupted":
            raise KeyboardInterrupt
        folder.finish(model)
        result = forecast.evaluate(model, unseen)
        write_tum(poses, unseen[0])
        with doing("drawing"):
            outputs.save_figure(picture, overview(model, unseen[0], result))
    rich.print(result)
    print(f"Wrote model, body.tum and forecast.png in {out}")
