"""Which columns hold a direction: a unit vector, a line's two angles, or a plane's."""

import re
from collections.abc import Collection

from manijax._core.errors import option
from manijax.data.schema.header import BY_NAME, BY_OPTION, Header
from manijax.data.schema.layout import Factor
from manijax.data.schema.names import split_words
from manijax.data.schema.vocabulary import DIRECTIONS

# Pairs of angles, the likeliest first, and the names that each may have.
_PAIRS = (("trend", "plunge"), ("dec", "inc"), ("dipdir", "dip"), ("strike", "dip"))
_SPELLINGS = {
    "dec": "dec(lination)?",
    "inc": "inc(lination)?",
    "dip": "dip(angle)?",
    "dipdir": "dip(dir(ection)?|az(i|imuth)?)",
    "quadrant": "(dip)?quad(rant)?",
    "strike": "strike(rhr)?",
}
PAIR_ROLES = frozenset(role for pair in _PAIRS for role in pair)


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
                words = {*split_words(f"{before} {after}"), *header.names[columns[0]].words}
                found[columns] = bool(DIRECTIONS & words)
    return found


def angle_column(header: Header, role: str, taken: Collection[int] = ()) -> int | None:
    if role in header.given:
        return next(iter(header.given[role]), None)
    named = header.find_all(f"{_SPELLINGS.get(role, role)}(deg(rees)?|rad(ians)?)?")
    return next((k for k in named if k not in taken), None)


def _pair(header: Header, taken: Collection[int]) -> list[Factor]:
    stated = {role for role in PAIR_ROLES if header.given.get(role)}
    columns = {role: angle_column(header, role, taken) for role in PAIR_ROLES}
    # Beside a strike, a compass point only says to which side the plane dips.
    if (
        columns["dipdir"] in header.words
        and columns["strike"] is not None
        and "dipdir" not in stated
    ):
        columns["dipdir"] = None
    for pair in _PAIRS:
        first, second = (columns[role] for role in pair)
        if first is None or second is None or stated - set(pair):
            continue
        doubts = []
        if "strike" in pair:
            rule = (
                "strikes are taken by the right-hand rule: each plane dips 90° clockwise of its own"
            )
            doubts = [f"{rule}. If not, give {option('columns', 'dipdir=COLUMN')}"]
        factor = Factor(
            "direction" if "dec" in pair else "axis",
            "trend",
            (first, second),
            BY_OPTION if stated else BY_NAME,
            roles=pair,
            doubts=tuple(doubts),
        )
        return [factor]
    if stated:
        raise header.error(
            f"{option('columns')} takes trend with plunge, or dip with strike or dipdir"
        )
    return []


def vector(columns: tuple[int, ...], why: str) -> Factor:
    return Factor("direction", "vector", columns, why)


def named_directions(header: Header, taken: Collection[int]) -> list[Factor]:
    """Those that the user gives, or whose names say that they are directions."""
    given = header.given
    if any(given.get(role) for role in PAIR_ROLES):
        return _pair(header, taken)
    stated = given.get("position") or tuple(k for axis in "xyz" for k in given.get(axis, ()))
    if "direction" in given or len(stated) == 3:
        stated = given.get("direction", stated)
        return [vector(stated[k : k + 3], BY_OPTION) for k in range(0, len(stated), 3)]
    named = [columns for columns, says_so in triples(header, taken).items() if says_so]
    return [vector(columns, BY_NAME) for columns in named] or _pair(header, taken)
