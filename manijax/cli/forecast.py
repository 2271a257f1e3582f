"""``manijax fit``, ``forecast`` and ``evaluate``."""

import hashlib
import shutil
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tyro.conf import Positional

from manijax.cli.reading import AS_WRITTEN, ReadingFlags

if TYPE_CHECKING:
    from manijax.forecast import Forecaster


def _load(path: Path) -> "Forecaster":
    from manijax import load
    from manijax.forecast import Forecaster

    model = load(path)
    if not isinstance(model, Forecaster):
        raise ValueError(f"{path}: holds a {type(model).__name__}, not a model from `manijax fit`")
    return model


def fit(
    files: Positional[list[Path]],
    out: Path,
    valid: tuple[Path, ...] = (),
    rate: float = 10,
    history: float = 2,
    horizon: float = 1,
    seed: int = 0,
    steps: int | None = None,
    overwrite: bool = False,
    reading: ReadingFlags = AS_WRITTEN,
) -> None:
    """Train a forecaster on pose files. If it is stopped, the same command resumes it.

    Args:
        files: TUM, EuRoC or KITTI pose files, or tables with named columns.
        out: The folder to save the model in.
        valid: Files to validate on. By default, a piece of each file's time is held out.
        rate: Poses a second that the model works at. Also the rate of files with no time stamps.
        history: Seconds of poses that a forecast starts from.
        horizon: Seconds to forecast.
        seed: The same seed gives the same model.
        steps: Training steps. By default they grow with the data, up to 8,000.
        overwrite: Replace a model that is already in the folder.
    """
    from manijax import forecast, store

    train, held = (reading.trajectories(given, rate, announce=True) for given in (files, valid))
    settings: dict[str, Any] = {"rate": rate, "history": history, "horizon": horizon}
    settings |= {"steps": steps, "seed": seed}
    run = hashlib.sha256(repr((settings, len(train))).encode())
    for trajectory in (*train, *held):
        run.update(trajectory.times.tobytes() + trajectory.poses.tobytes())
    checkpoint = out / f"checkpoint-{run.hexdigest()[:12]}"
    # A model beside this run's checkpoint is one that the run was to replace, or left half done.
    store.check_free(out, overwrite or checkpoint.exists())
    model, record = forecast.fit(train, held, checkpoint=checkpoint, **settings)
    store.save(out, model, overwrite=True)
    if record.ended == "interrupted":
        print(f"Saved the best model so far in {out}. The same command resumes the training.")
        raise KeyboardInterrupt
    for finished in out.glob(f"checkpoint-{'[0-9a-f]' * 12}*"):
        # Renamed first, so that a kill cannot leave half a checkpoint to resume from.
        shutil.rmtree(finished.rename(finished.with_suffix(".done")))
    print(f"Saved {out}")


def forecast(
    model: Positional[Path],
    file: Positional[Path],
    out: Path,
    rolling: bool = False,
    uncertainty: Path | None = None,
    samples: int = 0,
    plot: Path | None = None,
    seed: int = 0,
    reading: ReadingFlags = AS_WRITTEN,
) -> None:
    """Continue a pose file past its end, and write the poses in TUM format.

    Args:
        model: A folder from `manijax fit`.
        file: The pose file.
        out: The TUM file to write.
        rolling: Write instead, for every moment with enough history, the pose predicted one
            horizon later, stamped with that later time.
        uncertainty: A CSV file to write, with the 90% radius of the rotation at each time.
        samples: Rotations to draw at each time, for that file and for the plot.
        plot: An image file to draw the forecast in.
        seed: The same seed gives the same samples.
    """
    from manijax.data.pose_files import write_tum, write_uncertainty
    from manijax.forecast import forecast

    paths = [path.resolve() for path in (file, out, uncertainty, plot) if path]
    if len(set(paths)) < len(paths):
        raise ValueError("the forecast would replace its own input, or one output another")
    if samples and not (uncertainty or plot):
        raise ValueError("--samples needs --uncertainty FILE or --plot FILE to put them in")
    forecaster = _load(model)
    trajectory, *others = reading.trajectories([file], forecaster.rate)
    if others:
        raise ValueError(f"{file}: holds {len(others) + 1} tracks, and a forecast continues one")
    radius = bool(uncertainty or plot)
    poses = forecast(
        forecaster, trajectory, rolling=rolling, radius=radius, samples=samples, seed=seed
    )
    write_tum(out, poses)
    if uncertainty and poses.radius_deg is not None:
        write_uncertainty(uncertainty, poses.times, poses.radius_deg, poses.samples)
    if plot:
        from manijax._core.files import replacing
        from manijax.plot import forecast as draw

        since = -1e300 if rolling else poses.times[0] - 3 * forecaster.history / forecaster.rate
        shown = trajectory[int(trajectory.times.searchsorted(since)) :]
        with replacing(plot) as image:
            draw(shown, poses).savefig(image, format=plot.suffix[1:] or None)
    print(f"Wrote {len(poses):,} poses to {out}")


def evaluate(
    model: Positional[Path],
    files: Positional[list[Path]],
    json: bool = False,
    reading: ReadingFlags = AS_WRITTEN,
) -> None:
    """Print errors by horizon, beside persistence, constant velocity and a linear model.

    Args:
        model: A folder from `manijax fit`.
        files: Pose files that the model was not trained on.
        json: Print a flat JSON map instead.
    """
    import rich

    from manijax.forecast import evaluate

    forecaster = _load(model)
    result = evaluate(forecaster, reading.trajectories(files, forecaster.rate))
    if json:
        print(dumps(result.metrics(), indent=1))
    else:
        rich.print(result)
