"""How long each command takes: cold, with no compiled code kept, and then warm.

    python -m benchmarks.commands --out out/commands

Each is a new process, on simulated files. ``programs`` is how many it compiled. A command that
needs a model takes the one that an earlier run left in OUT, or fits it first.
"""

import fnmatch
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import tyro
from PIL import Image
from scipy.spatial.transform import Rotation

from benchmarks.rows import Row, cell, summed_up
from experiments.report import markdown, report
from manijax import data

# Each command's words, and the command that fits its model.
COMMANDS = {
    "help": ("--help", None),
    "inspect": ("inspect a.tum", None),
    "demo": ("demo --out demo", None),
    "fit": ("fit a.tum --out fit --overwrite", None),
    "forecast": ("forecast fit b.tum --out next.tum", "fit"),
    "evaluate": ("evaluate fit b.tum", "fit"),
    "density_fit": ("density fit few.csv --out density_fit --overwrite", None),
    "density_score": ("density score density_fit many.csv --out scores.csv", "density_fit"),
    "pose_fit": ("pose fit dice --out pose_fit --overwrite --steps 20", None),
    "pose_predict": ("pose predict pose_fit dice --out poses.csv", "pose_fit"),
}


def write_inputs(out: Path) -> None:
    """Two bodies for 30 s at 30 Hz, tables of 1,000 and 100,000 places, and 100 images of a die."""
    (out / "dice").mkdir(parents=True, exist_ok=True)
    for seed, name in enumerate(("a.tum", "b.tum")):
        data.write_tum(out / name, data.tumbling_body(seed, seconds=30, rate=30))
    random = np.random.default_rng(0)
    centres = random.uniform(-50, 50, (8, 2))
    for name, count in (("few.csv", 1000), ("many.csv", 100_000)):
        places = random.choice(centres, count) + random.normal(0, 3, (count, 2))
        np.savetxt(out / name, places, "%.4f", ",", header="latitude,longitude", comments="")
    turns = Rotation.random(100, rng=random)
    images = np.asarray(data.render_die(np.float32(turns.as_matrix()), 64))[..., 0]
    for k, image in enumerate(images):
        Image.fromarray(np.uint8(255 * image)).save(out / f"dice/{k}.png")
    rows = (f"{k}.png,{','.join(map(str, q))}\n" for k, q in enumerate(turns.as_quat()))
    (out / "dice/poses.csv").write_text("image,qx,qy,qz,qw\n" + "".join(rows))


def _timed(name: str, folder: Path, cache: str) -> tuple[float, float]:
    """Seconds by the clock, and of the processor."""
    env = os.environ | {"JAX_COMPILATION_CACHE_DIR": cache}
    env["PYTHONPATH"] = str(Path(data.__file__).parents[2])
    command = [sys.executable, "-m", "manijax", *COMMANDS[name][0].split()]
    began = time.monotonic()
    used = sum(os.times()[2:4])
    subprocess.run(command, cwd=folder, env=env, check=True, stdout=subprocess.DEVNULL)
    return time.monotonic() - began, sum(os.times()[2:4]) - used


def measure(name: str, folder: Path, warm: bool) -> Row:
    with tempfile.TemporaryDirectory() as cache:
        row = dict(zip(("cold_s", "cold_cpu_s"), _timed(name, folder, cache)))
        row["programs"] = len(os.listdir(cache))
        if warm:
            row |= zip(("warm_s", "warm_cpu_s"), _timed(name, folder, cache))
    return row


def main(
    out: Path = Path("out/commands"),
    only: tuple[str, ...] = ("*",),
    runs: int = 3,
    warm: bool = True,
) -> None:
    """Args:
    out: The folder for the inputs, the models, the table and results.json.
    only: The commands to time, by name or by a pattern such as 'density_*'.
    runs: How many times to time each, for a median and a range.
    warm: Time each again with what it has compiled.
    """
    if unknown := [pattern for pattern in only if not fnmatch.filter(COMMANDS, pattern)]:
        sys.exit(f"unknown: {unknown}. The commands are {', '.join(COMMANDS)}")
    write_inputs(out)
    rows = {}
    for name, (_, needed) in COMMANDS.items():
        if any(fnmatch.fnmatch(name, pattern) for pattern in only):
            if needed and not (out / needed).exists():
                measure(needed, out, warm=False)
            rows[name] = summed_up([measure(name, out, warm) for _ in range(runs)])
    metrics = {f"{name}/{key}": value for name, row in rows.items() for key, value in row.items()}
    plain = [key.split("/") for key in metrics if not key.endswith(("_low", "_high"))]
    table = markdown({f"{name}/{key}": cell(rows[name], key) for name, key in plain})
    report(out, {"runs": runs}, metrics, table)


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
