"""``manijax inspect``: how a file is read, or what a saved model is. It loads no JAX."""

import contextlib
import logging
from collections.abc import Iterator, Sequence
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING

from tyro.conf import Positional

from manijax._core.text import listed, printable
from manijax.cli import outputs
from manijax.cli.file_report import Facts, Read, file_facts, file_rows, read_file
from manijax.cli.model_report import model_facts, model_folder, model_rows
from manijax.cli.reading import AS_NAMED, AS_WRITTEN, PointFlags, ReadingFlags

if TYPE_CHECKING:
    from manijax.data import PointTable


def _show(source: str, rows: Sequence[tuple[str, str]]) -> None:
    """With ``print``, so that nothing in a user's file is taken for markup."""
    width = max(len(label) for label, _ in rows)
    print(printable(source))
    for (label, text), (before, _) in zip(rows, [("", ""), *rows]):
        print(printable(f"  {'' if label == before else label:{width}}  {text}"))


def show_points(read: "PointTable") -> None:
    """How a table was read, less the repairs and doubts, which were logged."""
    facts = file_facts(read)
    _show(facts["source"], [row for row in file_rows(facts) if row[0] not in ("repairs", "doubts")])


@contextlib.contextmanager
def _unlogged() -> Iterator[None]:
    """The repairs are shown with the rest, so they are not logged as well."""
    log = logging.getLogger("manijax")
    log.disabled = True
    try:
        yield
    finally:
        log.disabled = False


def _draw(path: Path, reads: dict[str, Read]) -> None:
    import numpy as np

    from manijax.data import PointTable, Trajectory
    from manijax.data.trajectories import Recording
    from manijax.plot import recordings

    tracks: list[Trajectory] = []
    points = []
    for source, read in reads.items():
        if isinstance(read, Recording):
            tracks += read.tracks
        elif not isinstance(read, PointTable):
            raise ValueError(f"{source} has several phases: give --phase to draw one")
        elif len(read.schema.factors) > 1 or read.schema.factors[0].form == "torus":
            raise ValueError("--plot draws no angles or products: `manijax density plot` does")
        else:
            points.append(read.points)
    title = printable(listed([Path(source).name for source in reads], 3))
    if tracks:
        figure = recordings.tracks(tracks, title)
    elif points:
        title += ": the body's x axis" if points[0].ndim == 3 else ""
        vectors = [some if some.ndim == 2 else some[:, :, 0] for some in points]
        figure = recordings.directions(np.concatenate(vectors), title)
    else:
        raise ValueError("--plot draws files, and a model has no picture")
    outputs.save_figure(path, figure)


def inspect(
    paths: Positional[list[Path]],
    plot: Path | None = None,
    json: bool = False,
    rate: float = 10,
    signals: tuple[str, ...] = (),
    overwrite: bool = False,
    points: PointFlags = AS_NAMED,
    reading: ReadingFlags = AS_WRITTEN,
) -> None:
    """Show how a file is read, or what a saved model is.

    For example: manijax inspect flight1.csv --plot flight1.png

    Args:
        paths: Pose files, bags, tables, EBSD maps, folders or globs of these, or saved models.
        plot: An image file to draw what was read in.
        json: Print a JSON list instead, with an object for each file or model.
        rate: Poses a second, for files that state neither times nor a rate.
        signals: Other columns to read beside the poses.
        overwrite: Replace the plot's file if it exists.
    """
    from manijax.data.trajectories import expand

    if not paths:
        raise ValueError("name a file or a saved model to inspect")
    outputs.image_format(plot)
    files = {path: expand(path) for path in paths if not model_folder(path)}
    inputs = [file for some in files.values() for file in some]
    found: list[Facts] = []
    reads: dict[str, Read] = {}
    with outputs.writing(plot, inputs=inputs, overwrite=overwrite):
        for path in paths:
            if folder := model_folder(path):
                found.append(model_facts(folder))
                if not json:
                    _show(found[-1]["source"], list(model_rows(found[-1])))
            for file in files.get(path, ()):
                with _unlogged():
                    read = read_file(file, reading, points, rate, signals)
                found.append(file_facts(read))
                if plot:
                    reads[file] = read
                if not json:
                    _show(file, list(file_rows(found[-1])))
        if json:
            print(dumps(found, indent=1))
        if plot:
            _draw(plot, reads)
