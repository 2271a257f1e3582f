"""What every experiment and the benchmarks write: a table, and ``results.json``."""

import dataclasses
import json
import os
import platform
import time
from collections.abc import Callable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, Literal

import jax
import tyro

import manijax
from manijax._core.files import replacing
from manijax._core.progress import reporting

Preset = Literal["smoke", "cpu", "paper"]
Seed = Annotated[int, tyro.conf.arg(help="Draws the starting weights and the batches.")]
UNITS = "Log-densities are in nats. SO(3) has volume π², and the sphere has area 4π."
_STARTED = time.perf_counter()


def command_line(main: Callable[..., None], description: str | None) -> None:
    """Call ``main`` with the command line's arguments, and print its progress."""
    with reporting(True):
        tyro.cli(main, description=description)


def hardware() -> dict[str, Any]:
    return {
        "device": jax.devices()[0].device_kind,
        "devices": jax.device_count(),
        "machine": platform.machine(),
        "cores": os.cpu_count(),
    }


def markdown(cells: Mapping[str, Any]) -> str:
    """A table from a map of ``"row/column"`` to a number or a text."""
    rows: dict[str, dict[str, str]] = {}
    for name, value in cells.items():
        row, column = name.rsplit("/", 1)
        rows.setdefault(row, {})[column] = value if isinstance(value, str) else f"{value:.5g}"
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    lines = [
        ["", *columns],
        *([row, *(got.get(c, "") for c in columns)] for row, got in rows.items()),
    ]
    widths = [max(3, *map(len, column)) for column in zip(*lines)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def write_json(path: Path, content: Any) -> None:
    def plain(value: Any) -> Any:
        is_instance = dataclasses.is_dataclass(value) and not isinstance(value, type)
        return dataclasses.asdict(value) if is_instance else str(value)

    with replacing(path) as file:
        file.write(json.dumps(content, indent=1, default=plain).encode())


def remembered(path: Path, job: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """What ``job`` gives, kept in ``path`` so that a rerun skips it."""
    if not path.exists():
        write_json(path, job())
    return json.loads(path.read_text())


def report(
    out: Path, config: Any, metrics: Mapping[str, Any], text: str | None = None, note: str = ""
) -> None:
    """Print ``text`` (by default, the metrics as a table), and write it and results.json."""
    numbers = {name: float(value) for name, value in metrics.items()}
    versions = {name: version(name) for name in ("jax", "jaxlib", "flax", "optax", "diffrax")}
    results = {
        "config": config,
        "versions": {
            "python": platform.python_version(),
            "manijax": manijax.__version__,
            **versions,
        },
        "hardware": hardware(),
        "seconds": round(time.perf_counter() - _STARTED),
        "metrics": numbers,
    }
    write_json(out / "results.json", results)
    text = f"{text or markdown(numbers)}\n\n{note}".strip()
    (out / "table.md").write_text(text + "\n", encoding="utf-8")
    print(text)
