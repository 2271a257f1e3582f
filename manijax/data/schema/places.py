"""Which columns hold a latitude and a longitude, and which way they count."""

import re
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from manijax._core.errors import option
from manijax.data.schema.header import BY_NAME, BY_OPTION, Header
from manijax.data.schema.layout import Factor
from manijax.data.schema.names import parse_name, split_words

_SUBDIVISION = re.compile(r"m|(arc)?(min(ute)?|sec(ond)?)s?")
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
    """Minutes of arc come in pairs, each named as its degrees are or standing after them."""
    near = {*columns, *(k + 1 for k in columns)} - {*taken, *header.taken, header.width}
    words = {k: header.names[k].words for k in sorted(near)}
    found = [k for k in words if any(map(_SUBDIVISION.fullmatch, words[k]))]
    # Beside a lat_max, a lat_min is a bound.
    if len(found) > 1 and not any("max" in some for some in words.values()):
        cause = f"{header.title(found[0])} may hold minutes or seconds of arc"
        ignored = option("ignore", [header.label(k) for k in found])
        raise header.error(f"{cause}: add them to the degrees; or if not, give {ignored}")


def _choose(header: Header, coordinate: Coordinate, named: list[int]) -> int:
    """Among several, the one that has numbers and no other word in its name."""
    named = [k for k in named if k not in header.words] or named
    plain = [k for k in named if not header.names[k].frame] or named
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
    if not header.is_named and not header.given and header.words >= {k + 1 for k in place.columns}:
        sides = [k + 1 for k in place.columns]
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
