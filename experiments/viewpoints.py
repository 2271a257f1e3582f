"""Poses from photographs taken from a side that training never saw.

    python -m experiments.viewpoints --preset cpu --data DIR --out out/viewpoints

LINEMOD's training and test frames interleave in one video. This drops from the cat's training
frames all that lie in a 60° wedge around it, and scores the test frames inside and outside that
wedge. ``cpu`` has a fifth of `manijax pose fit`'s steps, and takes about 2 minutes of one core.
``paper`` has 128 pixels and 10,000 steps.
"""

from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Bool

from experiments.report import UNITS, Preset, Seed, command_line, report
from manijax import metrics, pose
from manijax.data import Photographs, read_photographs
from manijax.pose import pixels

PRESETS: dict[str, dict[str, Any]] = {
    "smoke": {"size": 16, "steps": 2},
    "cpu": {"steps": 300},
    "paper": {"size": 128, "steps": 10_000},
}


def in_wedge(photographs: Photographs) -> Bool[np.ndarray, " n"]:
    """Whether the camera is within 30° of the object's y axis, as seen from above."""
    x, y, _ = -photographs.poses[:, 2].T
    return np.abs(np.degrees(np.arctan2(x, y))) < 30


def main(
    data: Path,
    out: Path,
    preset: Preset = "cpu",
    name: str = "cat",
    backbone: str = "resnet18",
    seed: Seed = 0,
) -> None:
    folder = data / "linemod" / name
    frames = slice(None, None, 8 if preset == "smoke" else 1)
    known, new = (
        read_photographs(folder, folder / f"{part}.csv", frames=frames)
        for part in ("train", "test")
    )
    known = known[~in_wedge(known)]
    model, _ = pose.fit(known, backbone=backbone, seed=seed, **PRESETS[preset])
    results: dict[str, float] = {}
    for side, shown in (("seen", new[~in_wedge(new)]), ("unseen", new[in_wedge(new)])):
        scored = pose.evaluate(model, shown)
        results |= {f"{side}_{key}": value for key, value in scored.metrics().items()}
        nearest = pixels.nearest(shown.crops(64)[:], known.crops(64)[:])
        errors = metrics.error_deg(known.poses[nearest], shown.poses)
        results[f"{side}_nearest_pixels/median_deg"] = float(np.median(errors))
    out.mkdir(parents=True, exist_ok=True)
    pose.contact_sheet(model, shown, scored.errors_deg, 12).savefig(out / "viewpoints.png")
    config = {"preset": preset, "name": name, "seed": seed, "model": model.about}
    report(out, config, results, note=UNITS)


if __name__ == "__main__":
    command_line(main, __doc__)
