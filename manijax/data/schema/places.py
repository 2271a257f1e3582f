"""Which columns hold a latitude and a longitude, and which way they count."""

import re
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from manijax._core.errors import option
from manijax.data.schema.header import BY_NAME, BY_OPTION, Header
from manijax.data.schema.layout import Factor
from manijax.data.schema.names import parse_name, split_words

_SUBDIVISION = re.compile(r"[m'′]|(arc)?(min(ute)?|sec(ond)?)s?")
_HARMLESS = re.compile(r"[nsewxy]|north|south|east|west|positive|\d+")


class Coordinate(NamedTuple):
    role: str
    quantity: str
    # The role of a column that gives its sign.
    side: str
    positive: str
    negative: str


COORDINATES = (
    Coordinate("lat", "latitude", "ns", "north", "south"),
    Coordinate("lon", "longitude", "ew", "east", "west"),
)


def _refuse_minutes(header: Header, columns: Collection[int], taken: Collection[int]) -> None:
    """Minutes of arc are named as their degrees are, or stand bare between the coordinates."""
    # Beside a lat_max, a lat_min is a bound.
    if any("max" in header.names[k].words for k in columns):
        return
    near = {*columns, *(k + 1 for k in columns)} - {*taken, *header.taken, header.width}
    for k in sorted(near):
        name = header.names[k]
        *stem, last = max(name.words, tuple(split_words(name.text)), key=len) or [name.text]
        is_related = tuple(stem) == header.names[k - 1].words[:1] if stem else k < max(columns)
        if _SUBDIVISION.fullmatch(last) and (is_related or (k in columns and not name.frame)):
            cause = f"{header.title(k)} may hold minutes or seconds of arc"
            ignored = option("ignore", header.label(k))
            raise header.error(f"{cause}: add them to the degrees; or if not, give {ignored}")


def _choose(header: Header, coordinate: Coordinate, named: list[int]) -> int:
    """Among several, the one that has numbers and no other word in its name."""
    named = [k for k in named if k not in header.words] or named
    plain = [
        k for k in named if not header.names[k].frame and header.names[k].unit != "min"
    ] or named
    if len(plain) > 1:
        choices = [{coordinate.role: k} for k in named]
        raise header.rivals_error(f"the {coordinate.quantity}", choices)
    return plain[0]


def _refuse_strange_words(header: Header, columns: tuple[int, ...]) -> None:
    """A word that only one of the two has may change its meaning, as in co-latitude."""
    for coordinate, k, other in zip(COORDINATES, columns, columns[::-1]):
        for word in () if k in header.taken else header.names[k].frame:
            if word not in header.names[other].frame and not _HARMLESS.fullmatch(word):
                cause = f"{word!r} in {header.title(k)!r} is not understood"
                choice = header.option({coordinate.role: k})
                raise header.error(f"{cause}: if it is the {coordinate.quantity}, give {choice}")


def named_places(header: Header, taken: Collection[int]) -> list[Factor]:
    free = [k for k in range(header.width) if k not in taken]
    by_name = [[k for k in free if header.names[k].quantity == c.quantity] for c in COORDINATES]
    given = [header.given.get(coordinate.role) for coordinate in COORDINATES]
    named = [some if stated is None else list(stated) for stated, some in zip(given, by_name)]
    if not all(named):
        if any(given):
            raise header.error(f"{option('columns')} must give both lat and lon")
        return []
    _refuse_minutes(header, {k for some in (*named, *by_name) for k in some}, taken)
    columns = tuple(_choose(header, *pair) for pair in zip(COORDINATES, named))
    _refuse_strange_words(header, columns)
    why = BY_OPTION if any(given) else BY_NAME
    return [Factor("place", "place", columns, why, is_inferred=not any(given))]


def _side_column(header: Header, coordinate: Coordinate) -> int | None:
    """The column of N and S, or of E and W."""
    if coordinate.side in header.given:
        return next(iter(header.given[coordinate.side]), None)
    own = rf"\w*{coordinate.role}\w*(ref|hemi?(sphere)?|dir(ection)?|{coordinate.side})"
    named = header.find_all(rf"{own}|{coordinate.side}(indicator)?")
    return next((k for k in named if k in header.words), None)


def _says_reversed(coordinate: Coordinate, title: str) -> bool:
    """Whether a name says that a latitude counts south, or a longitude west."""
    words = {*parse_name(title).words, *split_words(title)}
    says_positive = words & {coordinate.positive, coordinate.positive[0]}
    return bool(words & {coordinate.negative, coordinate.negative[0]}) and not says_positive


def with_sides(header: Header, place: Factor, usual: tuple[float, ...]) -> Factor:
    """With the way that each coordinate counts. With no header, that is the ``usual`` way."""
    sides = [_side_column(header, coordinate) for coordinate in COORDINATES]
    after = [k + 1 for k in place.columns]
    may_be_sides = set(header.find_all(r"hem\w*")) if header.is_named else header.words
    if may_be_sides.issuperset(after) and not header.given.keys() & {"ns", "ew"}:
        sides = [*after]
    sizes = list(place.per_radian)
    names = list(place.names)
    why = place.why
    for at, coordinate in enumerate(COORDINATES):
        if sides[at] is not None or coordinate.side in header.given:
            continue
        side = coordinate.negative
        said = rf"(?i)positive\W+(to the )?{side}|{side}\w*\W+(is )?positive|degrees {side}"
        is_commented = any(re.search(said, line) for line in header.comments.lines)
        is_named = _says_reversed(coordinate, names[at])
        if is_named or is_commented or (usual[at] < 0 and not header.is_named):
            sizes[at] *= -1
            why += f"; the {coordinate.quantity} counts {side}"
            # Samples are written under this name, with no comment.
            names[at] += "" if is_named else f" {side}"
    return replace(place, sides=tuple(sides), per_radian=tuple(sizes), names=tuple(names), why=why)
