"""Which of the lines above a table's rows name its columns, or give their units or groups."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from manijax.data.schema import Name, parse_name
from manijax.data.schema.comments import Comments
from manijax.data.schema.names import BRACKETS
from manijax.data.schema.units import dimension_of
from manijax.data.tabular.cells import COMMENT, cut, is_blank, is_missing, is_value
from manijax.data.tabular.dialect import SEPARATORS, Dialect

_PROSE = re.compile(
    r"(?<!\S)(the|of|in|with|by|and|from|for|is|are|was|were|on|at|to|using|this|an|as)(?!\S)|[.!]$",
    re.IGNORECASE,
)
_LEAD_IN = re.compile(r"^[\w ]+[:=]\s+")
# Units that are never converted, and still show that a line is one of units.
_OTHER_UNITS = re.compile(r"(?i)-+|%|\w+/\w+(\^?\d)?|(deg|°)\w|yr|mo|dy|mn|hpa|mb|kts?|nmi|kg|utc")


@dataclass(frozen=True)
class Heading:
    """The names, if there are any, and the numbers of the lines that they take.

    Attributes:
        rival: another line that names the columns as fully, and otherwise.
        stray: with no names, a line that seems to name the columns and does not fit them.
    """

    names: Sequence[Name] = ()
    lines: Sequence[int] = ()
    rival: int | None = None
    stray: int | None = None


class _Labels(NamedTuple):
    """A line as names. ``is_sure`` if it is no comment, and is cut as the rows are."""

    cells: list[str]
    is_sure: bool
    understood: int


def _uncommented(line: str) -> str:
    if line.lstrip().startswith('"#') and line.count('"') > 2:
        return line.replace("#", "", 1)
    return line.strip().strip('"').lstrip("#%/ ") if COMMENT.match(line) else line


def _cuts(line: str, dialect: Dialect) -> Iterator[tuple[str, list[str]]]:
    """Ways to cut a line into labels, the likeliest first, each with its separator."""
    hidden: list[str] = []

    def hide(match: re.Match[str]) -> str:
        hidden.append(match[0])
        return f"\1{len(hidden) - 1}\1"

    def show(cell: str) -> str:
        return re.sub("\1(\\d+)\1", lambda match: hidden[int(match[1])], cell).strip(" ,")

    # Units may hold spaces or commas, so brackets are set aside before the line is cut.
    text = re.sub(r"(?<! ) *+[\[(][^\[\]()\t]*[\])]", hide, _uncommented(line).replace("\1", ""))
    if COMMENT.match(line):
        text = _LEAD_IN.sub("", text)
    # A date and its time of day are one cell.
    if dialect.separator == " " and len(text.split()) == dialect.width + 1:
        text = re.sub(r"(?i)\bdate (?=time)", "date_", text)
    for separator in dict.fromkeys([dialect.separator, *SEPARATORS]):
        if separator in text or dialect.width == 1:
            yield separator, [show(cell) for cell in cut(text, separator)]
    yield "aligned", [show(cell) for cell in re.split(r"\s{2,}|\t", text.strip())]


def _share_of_units(cells: Sequence[str]) -> float:
    filled = [cell for cell in cells if cell]
    units = [
        c for c in filled if dimension_of(c) or BRACKETS.fullmatch(c) or _OTHER_UNITS.fullmatch(c)
    ]
    return len(units) / max(len(filled), 1)


def count_understood(cells: Sequence[str]) -> int:
    named = (cell for cell in set(cells) if cell[:1].isalpha() or cell[:1] in "_/")
    return sum(parse_name(cell).understood and not dimension_of(cell) for cell in named)


def _names_numbers(cells: Sequence[str], dialect: Dialect) -> bool:
    """Whether known names stand above two columns of numbers."""
    return dialect.fits(cells) and count_understood([cells[k] for k in dialect.numeric]) >= 2


def _amid_prose(cells: Sequence[str], width: int) -> list[str] | None:
    """A name for each column, as in "each row is t x y z qw qx qy qz in the world frame"."""
    words = [cell for cell in cells if cell != "and"]
    runs = itertools.groupby(words, lambda word: parse_name(word).understood)
    fitting = (run for run in (list(run) for known, run in runs if known) if len(run) == width)
    return next(fitting, None) if width > 1 else None


def _labels(line: str, dialect: Dialect) -> _Labels | None:
    """The line as names: cut as the rows are if that fits, and else as it is best understood."""
    found = []
    is_prose = bool(_PROSE.search(BRACKETS.sub("", line)))
    for separator, cells in _cuts(line, dialect):
        if is_prose and separator == " " and (names := _amid_prose(cells, dialect.filled)):
            found.append(_Labels(names, False, len(names)))
        words = [cell for cell in cells if not is_missing(cell)]
        is_sparse = 2 * len(words) < min(len(cells), dialect.filled)
        if not words or is_sparse or len(cells) < min(dialect.width, 2):
            continue
        is_as_rows = separator == dialect.separator != " "
        # Beside lat and lon, a year may be a name.
        if any(map(is_value, cells)) and not (is_as_rows and _names_numbers(cells, dialect)):
            continue
        # R writes no name above its rows' names.
        if len(cells) == dialect.width - 1 and line.count('"') == 2 * len(cells):
            cells = ["", *cells]
        is_sure = is_as_rows and dialect.fits(cells) and not COMMENT.match(line)
        labels = _Labels(cells, is_sure, count_understood(cells))
        is_remark = is_prose and (separator == " " or labels.understood < 2)
        if is_as_rows and dialect.fits(cells) and (labels.is_sure or not is_remark):
            return labels
        # Some programs name columns that they do not write, or leave the last ones unnamed.
        enough = 5 if len(cells) < dialect.filled else 2 if separator == " " else 0
        if not is_remark and (dialect.fits(cells) or labels.understood >= enough):
            found.append(labels)
    return max(found, key=lambda one: (dialect.fits(one.cells), one.understood), default=None)


def _units(line: str, dialect: Dialect) -> list[str] | None:
    """The line as a row of units below the names, if it is one."""
    for _, cells in _cuts(line, dialect):
        if len(cells) == 1 and not dimension_of(cells[0]):
            cells = [match[0] for match in BRACKETS.finditer(line)]
        if not dialect.fits(cells) or any(is_value(cell) and cell != "1" for cell in cells):
            continue
        words = [cell.strip("[]() ") for cell in cells if not is_missing(cell)]
        is_text = 2 * len(words) > len(cells) and "1" not in cells and not COMMENT.match(line)
        is_prose = dialect.separator == " " and _PROSE.search(line)
        if _share_of_units(cells) > 0.5 or (
            (is_text or any(map(dimension_of, words))) and not is_prose
        ):
            return [cell.strip("[]() -") for cell in cells]
    return None


def _groups(
    above: Mapping[int, str], labels: Sequence[str], dialect: Dialect
) -> dict[int, list[str]]:
    """Rows above the names that say what each x, y and z belongs to, by their line."""
    axes = [label for label in labels if parse_name(label).axis]
    groups = {}
    for number, line in reversed(list(above.items())):
        cells = dialect.cut(_uncommented(line))
        if is_blank(line) or not dialect.fits(cells):
            break
        if dialect.separator == " " and _PROSE.search(line):
            break
        heads = [parse_name(c) for c, label in zip(cells, labels) if c and parse_name(label).axis]
        # A title or a setting, padded to the table's width, names no quantity above an axis.
        says_what = any((head.quantity or head.unit) and not head.axis for head in heads)
        if "ID" not in cells and heads and (says_what or len(set(axes)) < len(axes)):
            groups[number] = cells + [""] * (len(labels) - len(cells))
    return dict(sorted(groups.items()))


def _qualified(labels: Sequence[str], groups: Sequence[Sequence[str]]) -> list[str]:
    """Each axis with its groups' names. A merged cell is written once, above its first column."""
    result = []
    current = [""] * len(groups)
    for k, label in enumerate(labels):
        name = parse_name(label)
        current = [row[k] or last if name.axis else "" for row, last in zip(groups, current)]
        above = current if label else [row[k] for row in groups]
        # A name that says what it is keeps that meaning, under whatever heading.
        if name.quantity:
            above = [w for group in above for w in group.split() if not parse_name(w).quantity]
        result.append(" ".join(filter(None, [*above, label])))
    return result


def _stray(above: Mapping[int, str], dialect: Dialect) -> int | None:
    """The last line of text above the rows, if it has a word for each column, or known names."""
    rows = {number: dialect.cut(_uncommented(line)) for number, line in above.items()}
    texts = [k for k, words in rows.items() if any(words) and not dialect.resembles_row(words)]
    if not texts:
        return None
    line = above[texts[-1]]
    words = [word for word in rows[texts[-1]] if not is_value(word)]
    # A wide table's rotation bears its width out, so above one a sentence is only a remark.
    is_wide = dialect.filled > 4
    is_comment = COMMENT.match(line)
    if not is_wide and count_understood(line.replace(dialect.separator, " ").split()) >= 2:
        return None if Comments((line,)).quaternion_orders() else texts[-1]
    enough = dialect.filled if dialect.separator == " " else min(dialect.filled, 2)
    if sum(map(bool, words)) < enough:
        return None
    if (is_wide or is_comment) and (_PROSE.search(line) or re.search("[:=]", line)):
        return None
    if is_wide and is_comment and not count_understood(words):
        return None
    return None if Comments((line,)).quaternion_orders() else texts[-1]


def find_heading(above: Mapping[int, str], dialect: Dialect) -> Heading:
    """The line whose labels are best understood, or else the nearest that fits the rows.

    ``above`` has the lines before the first whole row, by their numbers.
    """
    found = {k: fit for k, line in above.items() if (fit := _labels(line, dialect))}
    if not found:
        return Heading(stray=_stray(above, dialect))

    def rank(k: int) -> tuple[bool, bool, int, bool, float, int]:
        cells, is_sure, understood = found[k]
        units = _share_of_units(cells)
        # Names differ from one another, where groups repeat. In one column, a word may be a row.
        nearness = k if dialect.width > 1 or COMMENT.match(above[k]) else 10**9 - k
        return units <= 0.5, is_sure, understood, len(set(cells)) == len(cells), -units, nearness

    def meaning(k: int) -> list[tuple[str, str]]:
        return [(name.quantity, name.axis) for name in map(parse_name, found[k].cells)]

    best = max(found, key=rank)
    labels = found[best].cells
    is_telling = found[best].understood >= min(4, dialect.filled)
    peers = [k for k in found if is_telling and found[k][1:] == found[best][1:]]
    rival = next((k for k in peers if meaning(k) != meaning(best)), None)
    groups = _groups({k: line for k, line in above.items() if k < best}, labels, dialect)
    lines = [*groups, best]
    units: list[str] = []
    below = next((k for k, line in above.items() if k > best and not is_blank(line)), None)
    if below and (units := _units(above[below], dialect) or []):
        lines.append(below)
    labels = _qualified(labels, list(groups.values()))
    pairs = itertools.zip_longest(labels, units[: len(labels)])
    names = [parse_name(label, unit) if unit else parse_name(label) for label, unit in pairs]
    return Heading(names, lines, rival)
