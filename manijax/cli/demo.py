"""``manijax demo``: the forecasting job from end to end, on simulated data."""

from pathlib import Path

from manijax._core.progress import doing


def demo(out: Path = Path("manijax-demo"), steps: int = 1000) -> None:
    """Simulate tumbling bodies, train on them, print the errors and draw a forecast.

    For example: manijax demo --out demo

    Args:
        out: The folder for the model, a held-out pose file and the plot.
        steps: Training steps.
    """
    with doing("loading JAX"):
        import rich

        from manijax import forecast, save
        from manijax.data import tumbling_body, write_tum
        from manijax.forecast.overview import overview

    out.mkdir(parents=True, exist_ok=True)
    with doing("simulating"):
        bodies = [tumbling_body(seed) for seed in range(140)]
    unseen = bodies[:20]
    model, record = forecast.fit(bodies[20:], steps=steps)
    save(out / "model", model, overwrite=True)
    if record.ended == "interrupted":
        raise KeyboardInterrupt
    result = forecast.evaluate(model, unseen)
    write_tum(out / "body.tum", unseen[0])
    with doing("drawing"):
        overview(model, unseen[0], result).savefig(out / "forecast.png")
    rich.print(result)
    print(f"Wrote model, body.tum and forecast.png in {out}")
