"""Which columns hold a latitude and a longitude, and which way they count."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from manijax._core.errors import option
from manijax.data.schema.header import BY_NAME, BY_OPTION, Header
from manijax.data.schema.layout import Factor
from manijax.data.schema.names import plain_name, split_words
from manijax.data.schema.vocabulary import PLACE_REMARKS

_SUBDIVISIONS = {"min", "mins", "minute", "minutes", "sec", "secs", "second", "seconds", "arcmin"}


class Coordinate(NamedTuple):
    role: str
    quantity: str
    # The role of a column that gives its sign.
    side: str
    positive: str
    negative: str
    largest: int


COORDINATES = (
    Coordinate("lat", "latitude", "ns", "north", "south", 90),
    Coordinate("lon", "longitude", "ew", "east", "west", 360),
)


def _refuse_minutes(header: Header, columns: Sequence[int], taken: Collection[int]) -> None:
    """Degrees alone would be up to 111 km off. Beside a lat_max, a lat_min is a bound.

    ``columns`` are those that are named or given as one coordinate.
    """
    if not columns or any("max" in header.names[k].words for k in columns):
        return
    named = (k for k, name in enumerate(header.names) if name.quantity in ("latitude", "longitude"))
    last = max([*named, *header.taken])
    for k in sorted({*columns[1:], columns[0] + 1} - {*taken, *header.taken, header.width}):
        words = header.names[k].words
        is_between = len(words) == 1 and k < last
        is_related = k in columns or is_between or words[:1] == header.names[k - 1].words[:1]
        if is_related and (_SUBDIVISIONS & set(words) or (k in columns and "m" in words)):
            cause = f"{header.title(k)} may hold minutes or seconds of arc"
            ignored = option("ignore", header.label(k))
            raise header.error(f"{cause}: add them to the degrees; or if not, give {ignored}")


def _column(
    header: Header, coordinate: Coordinate, taken: Collection[int]
) -> tuple[int | None, str]:
    """The coordinate's column, and any doubt about it."""
    if coordinate.role in header.given:
        _refuse_minutes(header, header.given[coordinate.role], taken)
        return next(iter(header.given[coordinate.role]), None), ""
    named = [k for k, name in enumerate(header.names) if name.quantity == coordinate.quantity]
    named = [k for k in named if k not in taken]
    named = [k for k in named if k not in header.words] or named
    _refuse_minutes(header, named, taken)
    if len(named) < 2:
        return next(iter(named), None), ""
    plain = [k for k in named if not header.names[k].frame]
    if len(plain) != 1:
        raise header.rivals_error(
            f"the {coordinate.quantity}", [{coordinate.role: k} for k in named]
        )
    other = header.option({coordinate.role: next(k for k in named if k != plain[0])})
    return plain[
        0
    ], f"of the {coordinate.quantity}s, {header.label(plain[0])} was taken: or give {other}"


def _side(header: Header, coordinate: Coordinate, columns: Sequence[int]) -> int | None:
    """The column of N and S, or of E and W."""
    if coordinate.side in header.given:
        return next(iter(header.given[coordinate.side]), None)
    after = columns[COORDINATES.index(coordinate)] + 1
    if not header.is_named:
        return after if header.words >= {k + 1 for k in columns} else None
    own = rf"\w*{coordinate.role}\w*(ref|hemi?(sphere)?|dir(ection)?|{coordinate.side})"
    named = header.find_all(
        rf"{own}|{coordinate.side}\w*|{coordinate.positive}{coordinate.negative}"
    )
    if after in header.words and plain_name(header.names[after].text).startswith("hem"):
        named.append(after)
    return next((k for k in named if k in header.words), None)


def is_reversed(header: Header, coordinate: Coordinate, column: int) -> bool:
    """Whether the header says that a latitude counts south, or a longitude west."""
    name = header.names[column]
    words = {*split_words(name.text), *split_words(name.below), *name.words}
    if header.comments.counts(coordinate.negative):
        words.add(coordinate.negative)
    says_positive = words & {coordinate.positive, coordinate.positive[0]}
    return bool(words & {coordinate.negative, coordinate.negative[0]}) and not says_positive


def place(header: Header, columns: Sequence[int], why: str, doubts: Sequence[str] = ()) -> Factor:
    sides = tuple(_side(header, coordinate, columns) for coordinate in COORDINATES)
    return Factor("place", "place", tuple(columns), why, sides=sides, doubts=tuple(doubts))


def _refuse_strange_words(header: Header, columns: Sequence[int]) -> None:
    """A word that only one of the two has may change its meaning, as in co-latitude."""
    words = [set(header.names[k].frame) - PLACE_REMARKS for k in columns]
    for coordinate, k, own, other in zip(COORDINATES, columns, words, words[::-1]):
        strange = sorted(word for word in own - other if word.isalpha())
        if strange and k not in header.taken:
            cause = f"{strange[0]!r} in {header.title(k)!r} is not understood"
            meaning = f"the {coordinate.quantity}, {coordinate.positive}"
            raise header.error(
                f"{cause}: if it is {meaning}, give {header.option({coordinate.role: k})}"
            )


def named_places(header: Header, taken: Collection[int]) -> list[Factor]:
    is_given = any(header.given.get(coordinate.role) for coordinate in COORDINATES)
    quantities = {name.quantity for k, name in enumerate(header.names) if k not in taken}
    if not (is_given or {"latitude", "longitude"} <= quantities):
        return []
    columns, doubts = zip(*(_column(header, coordinate, taken) for coordinate in COORDINATES))
    if None not in columns:
        _refuse_strange_words(header, columns)
        return [place(header, columns, BY_OPTION if is_given else BY_NAME, [*filter(None, doubts)])]
    if not {"lat", "lon"} & {role for role, given in header.given.items() if not given}:
        raise header.error(f"{option('columns')} must give both lat and lon")
    return []
