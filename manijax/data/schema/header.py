"""All that a schema is resolved from: the options, and what stands above a table's rows."""

import functools
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from manijax._core.errors import DataError, option
from manijax._core.text import listed
from manijax.data.schema.comments import Comments
from manijax.data.schema.formats import FORMATS, Format
from manijax.data.schema.names import BRACKETS, Name, plain_name, without_unit
from manijax.data.schema.options import ROLES, Options, parse_roles
from manijax.data.schema.units import Dimension, per_base

Roles = dict[str, tuple[int, ...]]
# What a role is given in an option to paste: a column, several, none, or a placeholder.
Choice = int | Sequence[int] | None | str

BY_NAME = "named in the header"
BY_OPTION = "as stated"
_EXAMPLES = {"time": "ms", "length": "mm", "angle": "UNIT"}
# Ways to compare names, the strictest first.
_SPELLINGS: tuple[Callable[[str], str], ...] = (
    str,
    lambda text: BRACKETS.sub("", text).strip(),
    plain_name,
    lambda text: plain_name(BRACKETS.sub("", text)),
)
_IN_ANY_UNIT: tuple[Callable[[str], str], ...] = (
    str,
    lambda text: without_unit(text)[0],
    lambda text: plain_name(without_unit(text)[0]),
)
_Index = dict[str, list[int]]


def _index(texts: Sequence[str], spell: Callable[[str], str]) -> _Index:
    index: _Index = {}
    for k, text in enumerate(map(spell, texts)):
        if text:
            index.setdefault(text, []).append(k)
    return index


class Role(NamedTuple):
    """A line of a schema, as it is shown."""

    name: str
    columns: Sequence[int | None]
    why: str


class ColumnUnits(NamedTuple):
    """How many of each column's unit make a second, a metre or a radian; and who says so."""

    per_base: tuple[float, ...]
    why: str


@dataclass(frozen=True, eq=False)
class Header:
    """A table without its rows. Columns count from 0.

    Attributes:
        names: one for each column, with no text where the file gives none.
        words: the columns that hold text.
        constant: the columns whose cells never change, as those that were never filled in.
        stray: a line that seems to name the columns and does not fit them, with its number.
    """

    source: str
    options: Options
    names: tuple[Name, ...]
    comments: Comments = Comments()
    words: frozenset[int] = frozenset()
    constant: frozenset[int] = frozenset()
    stray: tuple[int, str] | None = None

    @property
    def width(self) -> int:
        return len(self.names)

    @functools.cached_property
    def is_named(self) -> bool:
        return any(name.text for name in self.names)

    @functools.cached_property
    def format(self) -> Format | None:
        """The one that is stated, or else the one whose signature is among the names."""
        if self.options.format:
            return FORMATS[self.options.format]
        names = " ".join(name.text for name in self.names)
        known = (f for f in FORMATS.values() if f.signature and re.search(f.signature, names))
        return next(known, None)

    def error(self, cause: str) -> DataError:
        return DataError(self.source, cause)

    def rivals_error(self, what: str, choices: Sequence[Mapping[str, Choice]]) -> DataError:
        options = ", or ".join(map(self.option, choices[:8]))
        return self.error(f"more than one candidate for {what}: choose with {options}")

    def refuse_stray(self, advice: str) -> None:
        """For a reader that would go by the number of columns."""
        if self.stray:
            line, text = self.stray
            cause = f"{text!r} may be a header, but does not fit the {self.width} columns"
            raise DataError(self.source, f"{cause}: mend it, or give {advice}", line)

    def title(self, column: int) -> str:
        """A column's name as it is written out, with any unit that stood below it."""
        name = self.names[column]
        if not name.text:
            return f"column_{column + 1}"
        return f"{name.text} [{name.below}]" if name.below else name.text

    def label(self, column: int | None) -> str:
        """A column as an option gives it: by its name where that is safe, or by its number."""
        if column is None:
            return "none"
        text = self.names[column].text
        is_safe = re.fullmatch(r"(?!none$)[^,=+\\]+", text) and self._matches(text) == [column]
        return text if is_safe else str(column + 1)

    def option(self, roles: Mapping[str, Choice], instead_of: Collection[str] = ()) -> str:
        """The option of columns, ready to paste: these roles, and those that are given already."""
        given = parse_roles(self.options.columns)
        written = {role: text for role, text in given.items() if role not in instead_of}
        for role, choice in roles.items():
            if isinstance(choice, str):
                written[role] = choice
            elif choice is None or isinstance(choice, int):
                written[role] = self.label(choice)
            else:
                written[role] = "+".join(map(self.label, choice))
        return option("columns", ",".join(f"{role}={text}" for role, text in written.items()))

    @functools.cached_property
    def _indexes(self) -> list[_Index]:
        return [_index([name.text for name in self.names], spell) for spell in _SPELLINGS]

    @functools.cached_property
    def _titles(self) -> list[_Index]:
        titles = [self.title(k) if name.text else "" for k, name in enumerate(self.names)]
        return [_index(titles, spell) for spell in _IN_ANY_UNIT]

    def _matches(self, wanted: str) -> list[int]:
        for spell, index in zip(_SPELLINGS, self._indexes):
            if spell(wanted) in index:
                return index[spell(wanted)]
        return []

    def find_all(self, pattern: str) -> list[int]:
        """The columns whose plain names, without their brackets, match."""
        names = self._indexes[-1].items()
        return sorted(k for plain, found in names if re.fullmatch(pattern, plain) for k in found)

    def find(self, *patterns: str) -> int | None:
        """The first column that matches the earliest pattern that any does."""
        return next((k for pattern in patterns for k in self.find_all(pattern)), None)

    def locate(self, title: str) -> int | None:
        """The column that another table has under this title, in any case or unit."""
        for spell, index in zip(_IN_ANY_UNIT, self._titles):
            if found := index.get(spell(title)):
                if len(found) > 1:
                    raise self.error(f"has {len(found)} columns named like {title!r}")
                return found[0]
        return None

    def index(self, wanted: str) -> int:
        """The column of that name, in any case and with or without its unit; or of that number."""
        found = self._matches(wanted)
        if len(found) > 1:
            numbers = " and ".join(str(k + 1) for k in found)
            raise self.error(f"columns {numbers} are named {wanted!r}: give its number")
        if found:
            return found[0]
        number = wanted.removeprefix("column_")
        if number.isdecimal() and 1 <= int(number) <= self.width:
            return int(number) - 1
        names = listed([repr(name.text) for name in self.names], 40)
        known = f"its header has {names}" if self.is_named else "it has no header"
        if self.stray:
            known = f"line {self.stray[0]} does not fit the rows as a header"
        cause = f"has no column {wanted!r}: {known}"
        raise self.error(f"{cause}, and its columns count from 1 to {self.width}")

    def indices(self, wanted: str) -> list[int]:
        """The columns of ``a``, ``a+b`` or ``2-4``."""
        if wanted in self._indexes[0]:
            return [self.index(wanted)]
        if span := re.fullmatch(r"(\d+)-(\d+)", wanted):
            return list(range(self.index(span[1]), self.index(span[2]) + 1))
        return [self.index(part.strip()) for part in wanted.split("+")]

    @functools.cached_property
    def given(self) -> Roles:
        """The columns of each role that the user gives. One that is ``none`` has no columns."""
        roles: Roles = {}
        for role, wanted in parse_roles(self.options.columns).items():
            is_absent = wanted.lower() == "none" and not self._matches(wanted)
            roles[role] = () if is_absent else tuple(self.indices(wanted))
            if not is_absent and len(roles[role]) not in ROLES[role]:
                counts = " or ".join(map(str, ROLES[role]))
                raise self.error(f"{option('columns')}: {role} takes {counts} column(s)")
        uses = Counter(k for used in roles.values() for k in used)
        if twice := [k for k, count in uses.items() if count > 1]:
            raise self.error(f"{option('columns')} gives column {twice[0] + 1} two roles")
        return roles

    def fits(self, found: Format) -> bool:
        """Whether it ends where a format does, and has no text where that has numbers."""
        used = {k for columns in found.roles.values() for k in columns}
        return max(used, default=-1) + 1 == self.width and used.isdisjoint(self.words)

    def roles_of(self, found: Format) -> Roles:
        """The roles of a format, whose columns this table must have."""
        needed = max((columns[-1] + 1 for columns in found.roles.values()), default=0)
        if needed > self.width:
            raise self.error(f"has {self.width} columns, where {found.title} has {needed}")
        return found.roles

    @functools.cached_property
    def taken(self) -> frozenset[int]:
        """The columns that the user gives a role."""
        return frozenset(k for columns in self.given.values() for k in columns)

    def units(self, columns: Sequence[int], dimension: Dimension) -> ColumnUnits | None:
        """By the options, the names or the comments. Columns that state none share the others'."""
        names = [self.names[k] for k in columns]
        own = [name.angle_unit if dimension == "angle" else name.unit for name in names]
        advice = f"say which it is, as in {option(f'{dimension}_unit', _EXAMPLES[dimension])}"
        if dimension == "angle":
            advice += ", where UNIT is deg, rad, or a multiple such as 10deg or 0.1deg"
        if stated := self.options.unit(dimension):
            spelled = [stated]
            who = BY_OPTION
        elif spelled := list(dict.fromkeys(filter(None, own))):
            who = "as the header says"
        elif spelled := self.comments.units[dimension]:
            who = "as a line above the header says"
        elif mentioned := self.comments.other_units[dimension]:
            raise self.error(f"a line above the rows speaks of {mentioned[0]}: {advice}")
        else:
            return None
        sizes = {unit: per_base(unit, dimension) or 0.0 for unit in spelled}
        if unknown := [unit for unit, size in sizes.items() if not size]:
            cause = f"the file gives {unknown[0]!r}, which is not a known unit of {dimension}"
            raise self.error(f"{cause}: {advice}")
        why = f"in {' and '.join(spelled)}, {who}"
        if len(set(sizes.values())) == 1:
            return ColumnUnits((sizes[spelled[0]],) * len(columns), why)
        if not all(own):
            raise self.error(f"the file gives both {' and '.join(spelled)}: {advice}")
        return ColumnUnits(tuple(sizes[unit] for unit in own), why)
