"""``manijax inspect``: how a file is read, or what a saved model is. It loads no JAX."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tyro.conf import Positional

from manijax._core.errors import DataError
from manijax.cli import outputs
from manijax.cli.model_report import model_facts, model_folder, model_rows, some_of
from manijax.cli.reading import AS_NAMED, AS_WRITTEN, PointFlags, Points, ReadingFlags

if TYPE_CHECKING:
    from manijax.data import Observations, PointTable
    from manijax.data.options import Stated
    from manijax.data.recording import Recording
    from manijax.data.table import Table

Facts = dict[str, Any]
Rows = Iterator[tuple[str, str]]


def _read(table: "Table", rate: float, signals: tuple[str, ...]) -> "Recording | Observations":
    """A table as a trajectory, unless it holds places, or orientations that are no motion."""
    from manijax.data import observations, roles
    from manijax.data.recording import read_recording
    from manijax.data.table import Account

    quantities = {name.quantity for name in table.names}
    is_placed = (
        "latitude" in quantities and roles.named_rotation(replace(table, account=Account())) is None
    )
    if is_placed or "lat" in table.given or table.width == 2:
        return observations.locations_of(table)
    try:
        return read_recording(replace(table, account=table.account.copy()), rate, signals)
    except DataError:
        # BOP's results have a whole matrix in a cell, and their time is how long a method took.
        is_timed = "time" in quantities and table.find("r") is None
        if is_timed or signals or not table.names or table.stated.track or table.stated.columns:
            raise
        if quantities & {"position", "counter"} or any(
            name.words == ("x",) for name in table.names
        ):
            raise
        return observations.orientations_of(table)


def _read_any(
    file: str, stated: "Stated", rate: float, signals: tuple[str, ...], points: Points
) -> tuple[Facts, "Recording | Observations | None"]:
    """As a density reads it, if it is a map, if options say so, or if it holds only directions."""
    from manijax.data import bags, crystals, spaces
    from manijax.data.point_files import points_of

    if bags.is_bag(file):
        table, found = bags.read_bag(file, stated), None
    else:
        table, found = crystals.read_map_or_table(file, stated)
    if found and points.phase is None and len(found.present) > 1:
        phases = [asdict(phase) | {"points": found.count(phase)} for phase in found.phases]
        facts = {"source": file, "kind": "map", "rows": len(table), "phases": phases}
        return facts | {"not_indexed": int((found.numbers < 0).sum())}, None
    read: Recording | Observations
    if not found and points == AS_NAMED:
        fresh = replace(table, account=table.account.copy())
        try:
            read = _read(fresh, rate, signals)
            return _file_facts(fresh, read), read
        except DataError:
            is_timed = any(name.quantity == "time" for name in table.names)
            # Poses with no header have no words, so the refusal that fits is a density's.
            is_labelled = not table.names and table.width > 2 and table.faulty(1).all()
            if is_timed or not (spaces.has_direction(table) or is_labelled):
                raise
    read = points_of(table, found, **asdict(points))
    return _file_facts(table, read), read


def _file_facts(table: "Table", read: "Recording | Observations") -> Facts:
    from manijax.data import Observations, PointTable
    from manijax.data.summary import figures

    def named(columns: Iterable[int]) -> list[str]:
        return [table.name(k).text or str(k + 1) for k in columns]

    if isinstance(read, Observations):
        account = table.account
        kind = "locations" if read.points.ndim == 2 else "orientations"
        found: Facts = {"kind": kind, "rows": len(read)}
        if isinstance(read, PointTable):
            found |= {"kind": "points", "layout": read.layout}
    else:
        account = read.account
        found = {"kind": "trajectory", **figures(read)}
        found["track_names"] = [t.name.partition(f"{table.source}, track ")[2] for t in read.tracks]
    used = {k for columns, _ in account.roles.values() for k in columns}
    return {
        "source": table.source,
        **found,
        "roles": {
            role: {"columns": named(c), "why": why} for role, (c, why) in account.roles.items()
        },
        "unused": named(k for k in range(table.width) if k not in used),
        "repairs": account.repairs,
        "doubts": account.doubts,
    }


def _columns(names: list[str]) -> str:
    is_numbered = bool(names) and all(map(str.isdecimal, names))
    return f"column{'s' * (len(names) > 1)} {some_of(names)}" if is_numbered else some_of(names)


def _file_rows(facts: Facts) -> Rows:
    from manijax.data.summary import counted

    if facts["kind"] == "map":
        yield "points", f"{facts['rows']:,}, of which {facts['not_indexed']:,} are not indexed"
        for phase in facts["phases"]:
            yield "phases", "{number}  {name} ({laue}): {points:,} points".format(**phase)
        yield "next", "choose one with --phase"
        return
    for role, chosen in facts["roles"].items():
        yield role, ": ".join(filter(None, [_columns(chosen["columns"]), chosen["why"]]))
    if facts["unused"]:
        yield "not used", _columns(facts["unused"])
    if facts["kind"] != "trajectory":
        yield facts["kind"], f"{facts['rows']:,}"
    else:
        names = f": {some_of(facts['track_names'], 5)}" if any(facts["track_names"]) else ""
        yield "poses", f"{facts['poses']:,} in {counted(facts['tracks'], 'track')}{names}"
        if facts["rate_hz"]:
            yield "rate", f"{facts['rate_hz']:.4g} Hz"
            yield "duration", f"{facts['duration_s']:,.6g} s"
            longest = f", the longest of {facts['longest_gap_s']:.3g} s" if facts["gaps"] else ""
            yield "gaps", f"{facts['gaps']:,}{longest}"
        for label, key, unit in (("speed", "speed_m_s", " m/s"), ("turning", "turn_deg_s", "°/s")):
            if speed := facts[key]:
                usual, high = (f"{speed[name]:.4g}{unit}" for name in ("median", "p99"))
                yield label, f"usually {usual}, and under {high} for 99% of steps"
        first = facts["first"]
        position = " ".join(f"{value + 0:.6g}" for value in first["position"])
        turn = " ".join(f"{round(value, 6) + 0:g}" for value in first["quaternion_xyzw"])
        yield "first pose", f"at {first['time']:.6f} s: x y z = {position} m; qx qy qz qw = {turn}"
    for repair in facts["repairs"] or ["none"] * ("logged" not in facts):
        yield "repairs", repair
    for doubt in facts["doubts"]:
        yield "doubts", doubt


def _show(facts: Facts) -> None:
    """With ``print``, so that nothing in a user's file is taken for markup."""
    from manijax.data.names import printable

    rows = list(model_rows(facts) if "settings" in facts else _file_rows(facts))
    width = max(len(label) for label, _ in rows)
    print(printable(facts["source"]))
    for (label, text), (before, _) in zip(rows, [("", ""), *rows]):
        print(printable(f"  {'' if label == before else label:{width}}  {text}"))


def show_points(read: "PointTable") -> None:
    """How a table was read, less the repairs and doubts, which were logged."""
    _show(_file_facts(read._table, read) | {"repairs": [], "doubts": [], "logged": True})


def _draw(path: Path, reads: list["Recording | Observations"], sources: list[str]) -> None:
    import numpy as np

    from manijax.data import Observations, PointTable
    from manijax.data.names import printable
    from manijax.plot import recordings

    title = printable(some_of([Path(source).name for source in sources], 3))
    tracks = [t for read in reads if not isinstance(read, Observations) for t in read.tracks]
    points = [read.points for read in reads if isinstance(read, Observations)]
    for read in reads:
        kinds = [f["kind"] for f in read.layout["factors"]] if isinstance(read, PointTable) else []
        if len(kinds) > 1 or "angles" in kinds:
            raise ValueError("--plot draws no angles or products: `manijax density plot` does")
    if tracks:
        figure = recordings.tracks(tracks, title)
    else:
        title += ": the body's x axis" if points[0].ndim == 3 else ""
        vectors = [some if some.ndim == 2 else some[:, :, 0] for some in points]
        figure = recordings.directions(np.concatenate(vectors), title)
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
    from manijax.data.paths import expand

    if not paths:
        raise ValueError("name a file or a saved model to inspect")
    outputs.image_format(plot)
    files = {path: expand(path) for path in paths if not model_folder(path)}
    inputs = [file for some in files.values() for file in some]
    with outputs.writing(plot, inputs=inputs, overwrite=overwrite):
        stated, found, reads, sources = reading.stated(), [], [], []
        log = logging.getLogger("manijax")
        for path in paths:
            for file in [""] if (folder := model_folder(path)) else files[path]:
                if not file:
                    found.append(model_facts(folder))
                else:
                    # The repairs are shown with the rest, so they are not logged as well.
                    log.disabled = True
                    try:
                        facts, read = _read_any(file, stated, rate, signals, points)
                    finally:
                        log.disabled = False
                    found.append(facts)
                    if plot and read is None:
                        raise DataError(file, "has several phases: give --phase to draw one")
                    if plot and read is not None:
                        reads.append(read)
                        sources.append(file)
                if not json:
                    _show(found[-1])
        if json:
            print(dumps(found, indent=1))
        if plot and not reads:
            raise ValueError("--plot draws files, and a model has no picture")
        if plot:
            _draw(plot, reads, sources)
