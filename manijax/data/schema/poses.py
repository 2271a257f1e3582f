"""The schema of a table of poses."""

from collections.abc import Collection
from dataclasses import dataclass

from manijax._core.errors import option
from manijax.data.schema import rotations
from manijax.data.schema.clocks import Clock, find_clock
from manijax.data.schema.directions import named_directions
from manijax.data.schema.euler import with_convention
from manijax.data.schema.formats import FORMATS, Format
from manijax.data.schema.header import BY_NAME, BY_OPTION, Header, Role, Roles
from manijax.data.schema.positions import PositionColumns, find_position
from manijax.data.schema.rotations import RotationColumns
from manijax.data.schema.vocabulary import FLAG_SUBJECTS, LOST, OUTCOMES, STATES, VALID

BY_FRAMES = "each pair of frames is a track"


@dataclass(frozen=True)
class Flag:
    """A column that may mark lost rows: by a word such as LOST, or by being true or false.

    Attributes:
        role: "lost" or "valid", for what true means; or nothing, if the name does not say.
        is_code: its 0 and 1 are no false and true, as in a state.
        is_sure: it is about the tracker, where ``success`` may be about a task.
    """

    column: int
    role: str
    is_code: bool = False
    is_sure: bool = True


@dataclass(frozen=True)
class PoseSchema:
    """Where a table has its poses, their times and their tracks.

    ``is_by_width`` says that only the number of columns speaks for the ``format``.
    """

    format: Format | None
    is_by_width: bool
    clock: Clock
    position: PositionColumns
    rotation: RotationColumns
    track: Role
    flags: tuple[Flag, ...]

    @property
    def roles(self) -> list[Role]:
        roles = [
            Role("time", self.clock.columns, self.clock.why),
            Role("position", self.position.columns, self.position.why),
            Role("rotation", self.rotation.columns, self.rotation.why),
        ]
        if self.track.columns:
            roles.insert(0, self.track)
        if self.format:
            why = ", by the number of columns" if self.is_by_width else ""
            roles.insert(0, Role("format", (), self.format.title + why))
        return roles

    @property
    def used(self) -> set[int]:
        columns = (k for role in self.roles for k in role.columns if k is not None)
        return {*columns, *self.rotation.last_row}


def _track(header: Header) -> Role:
    if wanted := header.options.track:
        columns = [] if wanted.lower() == "none" else header.indices(wanted.replace(",", "+"))
        return Role("track", columns, BY_OPTION)
    if (named := header.find("track", "trackid")) is not None:
        return Role("track", [named], BY_NAME)
    frames = [k for k, name in enumerate(header.names) if name.words[-2:] == ("frame", "id")]
    has_child = any("child" in header.names[k].words for k in frames)
    return Role("track", frames if has_child else [], BY_FRAMES)


def _flags(header: Header, frame: Collection[str]) -> tuple[Flag, ...]:
    if stated := header.given.keys() & {"lost", "valid"}:
        return tuple(Flag(k, role) for role in sorted(stated) for k in header.given[role])
    flags = []
    for k, name in enumerate(header.names):
        words = set(name.words) - set(frame)
        telling = words & (LOST | VALID | OUTCOMES | STATES)
        # With any other word, such as gps, it is about something else.
        if telling and words <= telling | FLAG_SUBJECTS:
            role = "lost" if bool(words & LOST) != ("not" in words) else "valid"
            role = role if telling - STATES else ""
            flags.append(Flag(k, role, bool(words & STATES), not words <= OUTCOMES | {"is"}))
    return tuple(flags)


def _by_format(header: Header, named: RotationColumns | None) -> tuple[Format | None, Roles]:
    """The file's format, and its roles if it places the columns."""
    found = header.format
    if not (found or header.is_named):
        found = next((one for one in FORMATS.values() if one.width == header.width), None)
    if not found or not found.columns or (named and header.is_named):
        return found, {}
    roles = header.roles_of(found)
    if named and not header.format and set(named.used) != set(roles.get("quaternion", ())):
        return None, {}
    if not (named or header.format):
        name = next(name for name, one in FORMATS.items() if one is found)
        header.refuse_stray(f"{option('columns')}, or {option('format', name)} if it is that")
    return found, roles


def pose_schema(header: Header) -> PoseSchema | None:
    """By the options, then the names, then the format. None if nothing places the rotation."""
    rotation = rotations.named_rotation(header)
    found, roles = _by_format(header, rotation)
    if found and not rotation:
        rotation = rotations.from_roles(
            header, roles, "by the format", found.quaternion_order or ""
        )
    if not rotation:
        return None
    position = find_position(header, rotation, roles.get("position", ()))
    rotation = with_convention(header, rotation)
    track = _track(header)
    taken = {*header.taken, *rotation.used, *position.used, *track.columns}
    clock = find_clock(header, roles, {k for k in taken if k is not None})
    is_by_width = bool(found and not header.format)
    flags = _flags(header, rotation.frame)
    return PoseSchema(found, is_by_width, clock, position, rotation, track, flags)


def holds_motion(header: Header) -> bool:
    """Whether a table is one of poses, and not of points, for a reader that takes both."""
    given = header.given.keys()
    if header.options.track or header.options.format or given & {"time", "frame", "position", "x"}:
        return True
    if given & {"lat", "direction", "trend", "dip"}:
        return False
    if not header.is_named:
        has_labels = header.words - {0} and not any(map(header.fits, FORMATS.values()))
        return header.width > 4 and header.width != 9 and not (has_labels or given)
    quantities = {name.quantity for name in header.names}
    if given or rotations.candidates(header):
        return bool(quantities & {"time", "counter", "position"}) or header.find("x") is not None
    # BOP's results have a whole matrix in a cell, and their time is how long a method took.
    is_point = "latitude" in quantities or rotations.in_one_cell(header)
    return "time" in quantities and not (is_point or named_directions(header, ()))
