"""The header: a line of names that fits the rows, with any units below it and groups above it."""

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from manijax._core.errors import DataError
from manijax._core.text import printable
from manijax.data.schema import Name, parse_name
from manijax.data.schema.names import BRACKETS, split_words
from manijax.data.schema.units import dimension_of
from manijax.data.tabular.cells import COMMENT, is_missing, is_value
from manijax.data.tabular.dialect import Dialect

_PROSE = re.compile(
    r"(?<!\S)(the|of|in|with|by|and|from|for|is|are|was|were|on|at|to|using|this|an|as)(?!\S)|[.!]$",
    re.IGNORECASE,
)
# Units that are never converted, and still show that a line is one of units.
_OTHER_UNITS = re.compile(r"(?i)-+|%|k?m/\w+|(deg|°)\w|yr|mo|dy|mn|hpa|mb|kts?|nmi|kg|utc|[\[(].*")
# A word, with any unit in brackets after it.
_LABEL = re.compile(r'"[^"]*"|(?:[^\s\[(]| *[\[(][^\[\]()]*[\])])+')


def uncommented(line: str) -> str:
    """Without the mark, and without a lead-in such as ``Columns:``."""
    return re.sub(r'^\s*("?)(?:[#%]+|//+) *(?:[^\W\d][\w ]*[:=] +)?', r"\1", line)


def _is_unit(label: str) -> bool:
    return bool(dimension_of(label) or _OTHER_UNITS.fullmatch(label))


def count_understood(cells: Sequence[str]) -> int:
    named = (cell for cell in set(cells) if cell[:1].isalpha() or cell[:1] in "_/")
    return sum(parse_name(cell).understood and not _is_unit(cell) for cell in named)


def _is_prose(line: str) -> bool:
    return bool(_PROSE.search(BRACKETS.sub("", line).strip()))


def _labels(line: str, dialect: Dialect) -> list[str]:
    """A line above the rows, cut as they are. Over rows between spaces, names may hold spaces."""
    text = uncommented(line)
    if dialect.fits(labels := dialect.cut(text)) and dialect.separator != " ":
        return labels
    aligned = re.split(r"\s*[,;|\t](?![^\[\]()]*[\])])\s*|\s{2,}", text.strip())
    words = [word.strip('" ,') for word in _LABEL.findall(text)]
    for other in (aligned, words) if dialect.separator == " " or COMMENT.match(line) else ():
        if dialect.fits(other):
            return other
    # R writes no name above its rows' names.
    if len(labels) == dialect.width - 1 and line.count('"') == 2 * len(labels):
        return ["", *labels]
    return words if dialect.separator == " " else labels


def _are_names(line: str, labels: Sequence[str], dialect: Dialect) -> bool:
    """They must reach every column. Some programs name more columns than they write."""
    words = [label for label in labels if not is_missing(label)]
    if len(labels) < dialect.filled or 2 * len(words) < dialect.filled:
        return False
    understood = count_understood([labels[k] for k in dialect.numeric])
    # Beside lat and lon, a year may be a name.
    if any(map(is_value, labels)):
        return understood >= 2 and dialect.fits(labels)
    if dialect.separator == " " and not dialect.fits(labels):
        return understood == len(dialect.numeric)
    may_be_remark = dialect.separator == " " or COMMENT.match(line)
    return not (may_be_remark and _is_prose(line)) or 2 * understood > dialect.filled


def _are_units(line: str, labels: Sequence[str], dialect: Dialect) -> bool:
    """Of the line below the names: whether it has words where the rows have numbers."""
    if not dialect.fits(labels) or any(is_value(label) and label != "1" for label in labels):
        return False
    words = [labels[k].strip("[]() ") for k in dialect.numeric if not is_missing(labels[k])]
    if COMMENT.match(line) or "1" in labels:
        return any(map(dimension_of, words)) and not _is_prose(line)
    return bool(words)


def _grouped(label: str, unit: str, groups: Sequence[str]) -> Name:
    """A group says what an axis is of, as ``Position (mm)`` does, or is a body's own name."""
    is_open = not parse_name(label).quantity
    telling = [
        group
        for group in groups
        if BRACKETS.search(group) or dimension_of(group) or (is_open and parse_name(group).quantity)
    ]
    name = parse_name(" ".join([*telling, label]).strip(), unit)
    body = split_words(" ".join(group for group in groups if group not in telling))
    text = printable(" ".join([*groups, label]).strip())
    return replace(name, text=text, frame=(*body, *name.frame))


def _names(labels: Sequence[str], units: Sequence[str], groups: Sequence[list[str]]) -> list[Name]:
    """A merged cell of a group is written once, above its first column."""
    names = []
    current = [""] * len(groups)
    for k, (label, unit) in enumerate(itertools.zip_longest(labels, units[: len(labels)])):
        name = parse_name(label, unit.strip("[]() -")) if unit else parse_name(label)
        cells = [row[k] if k < len(row) else "" for row in groups]
        current = [cell or last if name.axis else "" for cell, last in zip(cells, current)]
        above = list(filter(None, current if label else cells))
        names.append(_grouped(label, name.below, above) if above else name)
    return names


def _group_lines(rows: Mapping[int, list[str]], at: int, dialect: Dialect) -> list[int]:
    """The lines just above the names that tell apart axes which repeat, or say what they are."""
    axes = {k: label for k, label in enumerate(rows[at]) if parse_name(label).axis}
    is_needed = len(set(axes.values())) < len(axes)
    lines = []
    for number in range(at - 1, 0, -1):
        row = rows.get(number, [])
        if not dialect.fits(row) or (dialect.separator == " " and _is_prose(" ".join(row))):
            break
        heads = [parse_name(cell) for k, cell in enumerate(row) if cell and k in axes]
        says_what = any((head.quantity or head.unit) and not head.axis for head in heads)
        if heads and (says_what or is_needed) and "ID" not in row:
            lines.append(number)
    return lines[::-1]


def find_heading(
    source: str, above: Mapping[int, str], dialect: Dialect
) -> tuple[list[Name], list[int]]:
    """The names, and the lines that they take. ``above`` has those before the first whole row."""
    rows = {number: _labels(line, dialect) for number, line in above.items()}

    def merit(number: int) -> tuple[bool, bool, int, int]:
        """Mostly no units; then no comment; then the most known names, and the most that differ."""
        labels = [label for label in rows[number] if label]
        names = [label for label in labels if not _is_unit(label)]
        is_sure = dialect.fits(rows[number]) and not COMMENT.match(above[number])
        return 2 * len(names) >= len(labels), is_sure, count_understood(names), len(set(names))

    merits = {k: merit(k) for k in above if _are_names(above[k], rows[k], dialect)}
    if not merits:
        return [], []
    peers = [k for k in merits if merits[k] == max(merits.values())]
    # The nearest is meant. But in a single column, a word below the name may be a row.
    at = peers[-1] if dialect.width > 1 or COMMENT.match(above[peers[-1]]) else peers[0]
    axes = {tuple(parse_name(label).axis for label in rows[k]) for k in peers}
    if len(axes) > 1 and count_understood(rows[at]) >= 4:
        cause = f"this line and line {peers[0]} name the columns differently: remove one"
        raise DataError(source, cause, peers[-1])
    groups = _group_lines(rows, at, dialect)
    below = [k for k in above if k > at][:1]
    below = [k for k in below if _are_units(above[k], rows[k], dialect)]
    units = rows[below[0]] if below else []
    return _names(rows[at], units, [rows[k] for k in groups]), [*groups, at, *below]


def may_be_header(line: str, dialect: Dialect) -> bool:
    """Of a line above a table with no header: whether it has known names, or a word a column."""
    words = [word for word in re.split(r"[\s,;|=]+", line.strip("#%/ \n")) if not is_value(word)]
    if count_understood(words) >= min(3, dialect.filled):
        return True
    # A wide table's rotation bears its width out, so above one a comment is only a remark.
    is_wide = dialect.filled > 4
    is_remark = _is_prose(line) or re.search("[:=]", line) or (is_wide and COMMENT.match(line))
    enough = dialect.filled if dialect.separator == " " else min(dialect.filled, 2)
    return not is_remark and sum(map(bool, dialect.cut(uncommented(line)))) >= enough
