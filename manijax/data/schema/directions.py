"""Which columns hold a direction: a unit vector, a line's two angles, or a plane's."""

import re
from collections.abc import Collection

from manijax._core.errors import option
from manijax.data.schema.header import BY_NAME, BY_OPTION, Header
from manijax.data.schema.layout import Factor, Kind
from manijax.data.schema.names import split_words
from manijax.data.schema.vocabulary import DIRECTIONS

# Pairs of angles, the likeliest first.
_PAIRS: dict[tuple[str, str], tuple[Kind, str]] = {
    ("trend", "plunge"): ("axis", "clockwise from north, and down from the horizontal"),
    ("dec", "inc"): ("direction", "clockwise from north, and down from the horizontal"),
    ("dipdir", "dip"): ("axis", "the pole of a plane with this dip direction and dip"),
    ("strike", "dip"): ("axis", "the pole of a plane with this strike and dip"),
}
SPELLINGS = {
    "trend": "trend",
    "plunge": "plunge",
    "dec": "dec(lination)?",
    "inc": "inc(lination)?",
    "dipdir": "dip(dir(ection)?|az(i|imuth)?)",
    "strike": "strike(rhr)?",
    "dip": "dip(angle)?",
}


def triples(header: Header, taken: Collection[int]) -> dict[tuple[int, ...], bool]:
    """Columns whose names differ in an x, y and z alone; and whether they say "direction"."""
    names = {n.text.lower(): k for k, n in enumerate(header.names) if k not in taken}
    found = {}
    for text in names:
        for x in re.finditer("x", text):
            before = text[: x.start()]
            after = text[x.end() :]
            columns = tuple(names.get(before + axis + after, -1) for axis in "xyz")
            if min(columns) >= 0:
                words = [*split_words(f"{before} {after}"), *header.names[columns[0]].words]
                found[columns] = bool(DIRECTIONS.intersection(words))
    return found


def vector(columns: tuple[int, ...], why: str) -> Factor:
    is_inferred = why != BY_OPTION
    return Factor("direction", "vector", columns, f"a unit vector, {why}", is_inferred=is_inferred)


def _pair(header: Header, taken: Collection[int], stated: set[str]) -> list[Factor]:
    found = {}
    for role, spelling in SPELLINGS.items():
        named = header.find_all(f"{spelling}(deg(rees)?|rad(ians)?)?")
        if columns := header.given.get(role, [k for k in named if k not in taken]):
            found[role] = columns[0]
    pairs = [pair for pair in _PAIRS if stated <= set(pair) <= found.keys()]
    if stated and not pairs:
        cause = "takes trend with plunge, or dip with strike or dipdir"
        raise header.error(f"{option('columns')} {cause}")
    if not pairs:
        return []
    # Beside a strike, a compass point only says to which side the plane dips.
    pair = min(pairs, key=lambda pair: found[pair[0]] in header.words)
    kind, meaning = _PAIRS[pair]
    why = f"{meaning}; {BY_OPTION if stated else BY_NAME}"
    columns = tuple(found[role] for role in pair)
    return [Factor(kind, "trend", columns, why, roles=pair, is_inferred=not stated)]


def named_directions(header: Header, taken: Collection[int]) -> list[Factor]:
    """Those that the user gives, or whose names say that they are directions."""
    if stated := {role for role in SPELLINGS if header.given.get(role)}:
        return _pair(header, taken, stated)
    if (given := header.given.get("direction")) is not None:
        return [vector(given[k : k + 3], BY_OPTION) for k in range(0, len(given), 3)]
    named = [columns for columns, says_so in triples(header, taken).items() if says_so]
    return [vector(columns, BY_NAME) for columns in named] or _pair(header, taken, set())


def any_vectors(header: Header, taken: Collection[int]) -> list[Factor]:
    """Where nothing else is named, any x, y and z is a direction. A position gives way."""
    found = list(triples(header, taken))
    others = [one for one in found if header.names[one[0]].quantity != "position"]
    others = [one for one in others if len(header.names[one[0]].words) > 1]
    return [vector(columns, BY_NAME) for columns in others or found]
