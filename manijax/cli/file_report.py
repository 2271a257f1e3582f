"""What ``inspect`` says of a file: its schema, its figures, and what was repaired."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, TypeAlias

from manijax._core.text import counted, listed
from manijax.cli.reading import AS_NAMED, Points, Reading

if TYPE_CHECKING:
    from manijax.data import PointTable
    from manijax.data.schema import Header, Role
    from manijax.data.tabular import Report
    from manijax.data.trajectories import Recording

Facts = dict[str, Any]
Rows = Iterator[tuple[str, str]]
# Of a map whose phase is not chosen, there are only facts.
Read: TypeAlias = "Recording | PointTable | Facts"


def read_file(
    file: str, reading: Reading, points: Points, rate: float, signals: Sequence[str]
) -> Read:
    """As `fit` or as `density fit` would, by what the options and the header say that it holds."""
    from manijax.data.points import ebsd, points_of
    from manijax.data.schema.poses import holds_motion
    from manijax.data.trajectories import bags, read_recording

    if bags.is_bag(file):
        return read_recording(bags.read_bag(file, reading.options()), rate, signals)
    table, found = ebsd.read_map_or_table(file, reading.options())
    is_chosen = points.phase is not None or points.given or points.categories or points.ignore
    if found and not is_chosen and len(found.present) > 1:
        return {
            "source": file,
            "kind": "map",
            "rows": len(table),
            "phases": [asdict(phase) | {"points": found.count(phase)} for phase in found.phases],
            "not_indexed": int((found.numbers < 0).sum()),
        }
    if not found and points == AS_NAMED and (signals or holds_motion(table.header)):
        return read_recording(table, rate, signals)
    return points_of(table, found, **asdict(points))


def _schema_facts(header: "Header", roles: Sequence["Role"], report: "Report") -> Facts:
    def names(columns: Iterable[int | None]) -> list[str]:
        return [header.names[k].text or str(k + 1) for k in columns if k is not None]

    described = {}
    seen: Counter[str] = Counter()
    for name, columns, why in (*roles, *report.notes):
        seen[name] += 1
        key = name if seen[name] == 1 else f"{name} {seen[name]}"
        described[key] = {"columns": names(columns), "why": why}
    used = {k for role in (*roles, *report.notes) for k in role.columns}
    return {
        "roles": described,
        "unused": names(k for k in range(header.width) if k not in used),
        "repairs": report.repairs,
        "doubts": report.doubts,
    }


def file_facts(read: Read) -> Facts:
    from manijax.data.trajectories import Recording
    from manijax.data.trajectories.summary import figures

    if isinstance(read, dict):
        return read
    source = read.header.source
    if isinstance(read, Recording):
        labels = [track.name.partition(f"{source}, track ")[2] for track in read.tracks]
        own = {"kind": "trajectory", **figures(read), "track_names": labels}
    else:
        own = {"kind": "points", "rows": len(read), "layout": read.layout}
    return {"source": source, **own, **_schema_facts(read.header, read.schema.roles, read.report)}


def _columns(names: Sequence[str]) -> str:
    if names and all(map(str.isdecimal, names)):
        return f"{'columns' if len(names) > 1 else 'column'} {listed(names, 16)}"
    return listed(names, 16)


def _motion_rows(facts: Facts) -> Rows:
    names = f": {listed(facts['track_names'], 5)}" if any(facts["track_names"]) else ""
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


def file_rows(facts: Facts) -> Rows:
    if facts["kind"] == "map":
        yield "points", f"{facts['rows']:,}, of which {facts['not_indexed']:,} are not indexed"
        for phase in facts["phases"]:
            laue = f" ({phase['laue']})" if phase["laue"] else ""
            yield "phases", f"{phase['number']}  {phase['name']}{laue}: {phase['points']:,} points"
        yield "next", "choose one with --phase"
        return
    for role, chosen in facts["roles"].items():
        yield role, ": ".join(filter(None, [_columns(chosen["columns"]), chosen["why"]]))
    if facts["unused"]:
        yield "not used", _columns(facts["unused"])
    if facts["kind"] == "trajectory":
        yield from _motion_rows(facts)
    else:
        yield "points", f"{facts['rows']:,}"
    for repair in facts["repairs"] or ["none"]:
        yield "repairs", repair
    for doubt in facts["doubts"]:
        yield "doubts", doubt
