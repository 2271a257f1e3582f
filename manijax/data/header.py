"""The lines above a table's rows that name the columns, or give their units or groups."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from manijax.data.layout import COMMENT, SEPARATORS, Layout, cut, is_blank, is_missing, is_value
from manijax.data.names import BRACKETS, Name, parse
from manijax.data.units import dimension_of

_PROSE = re.compile(
    r"(?<!\S)(the|of|in|with|by|and|from|for|is|are|was|were|on|at|to|using|this|an|as)(?!\S)|[.!]$",
    re.IGNORECASE,
)
_LEAD_IN = re.compile(r"^[\w ]+[:=]\s+")


@dataclass(frozen=True)
class Header:
    """``names`` is empty with no header. ``lines`` are those that it takes, counted from 0.

    ``rival`` is another line that names the columns as fully, and otherwise.
    """

    names: Sequence[Name] = ()
    lines: Sequence[int] = ()
    rival: int | None = None


def _uncommented(line: str) -> str:
    if line.lstrip().startswith('"#') and line.count('"') > 2:
        return line.replace("#", "", 1)
    return line.strip(" \n").strip('"').lstrip("#%/ ") if COMMENT.match(line) else line.strip("\n")


def _cuts(line: str, layout: Layout) -> Iterator[tuple[str, list[str]]]:
    """Ways to cut a line into labels, the likeliest first, each with its separator."""
    hidden: list[str] = []

    def hide(match: re.Match[str]) -> str:
        hidden.append(match[0])
        return f"\1{len(hidden) - 1}\1"

    # Units may hold spaces or commas, so brackets are set aside before the line is cut.
    text = re.sub(r"(?<! ) *+[\[(][^\[\]()\t]*[\])]", hide, _uncommented(line).replace("\1", ""))
    if layout.separator == " ":
        text = re.sub(r"(?i)\bdate (?=time)", "date_", text) if layout.numeric[0] else text
    text = _LEAD_IN.sub("", text) if COMMENT.match(line) else text
    aligned = re.sub(r"\s{2,}", "\t", text.strip())
    ways = [(separator, text) for separator in (layout.separator, *SEPARATORS)]
    for separator, version in [*ways, ("\t", aligned), (",", text.replace("|", ","))]:
        cells = [
            re.sub("\1(\\d+)\1", lambda m: hidden[int(m[1])], c) for c in cut(version, separator)
        ]
        yield separator, [cell.strip(" ,") for cell in cells]


def _is_units(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if cell.strip("-")]
    known = sum(bool(dimension_of(cell) or BRACKETS.fullmatch(cell)) for cell in filled)
    return 2 * known > len(filled)


def _amid_prose(cells: Sequence[str], width: int) -> list[str] | None:
    """A name for each column, as in "each row is t x y z qw qx qy qz in the world frame"."""
    runs = itertools.groupby(cells, lambda cell: parse(cell).understood)
    fitting = (run for run in (list(run) for known, run in runs if known) if len(run) == width)
    return next(fitting, None) if width > 3 else None


def _labels(line: str, layout: Layout) -> tuple[tuple[bool, int], list[str]] | None:
    """The line as a header, if it can be one: how sure that is, and its labels."""
    options = []
    for separator, cells in _cuts(line, layout):
        if _PROSE.search(line) and (names := _amid_prose(cells, layout.needed)):
            options.append(((True, len(names)), ((False, len(names)), names)))
        words = [cell for cell in cells if not is_missing(cell)]
        if len(cells) < min(layout.width, 2) or 2 * len(words) < min(len(cells), layout.needed):
            continue
        # A row of units repeats some. "degrees", or "day,hour", are the names of a narrow table.
        are_names = len(set(cells)) == len(cells) == layout.width < 4 and "".join(cells).isalpha()
        if not words or any(map(is_value, cells)) or (_is_units(cells) and not are_names):
            continue
        fits = layout.has_width(cells)
        sure = fits and separator == layout.separator != " " and not COMMENT.match(line)
        understood = sum(parse(cell).understood for cell in cells)
        is_prose = _PROSE.search(BRACKETS.sub("", line)) and (separator == " " or understood < 2)
        # Some programs name columns that they do not write, or leave the last ones unnamed.
        enough = 5 if len(cells) < layout.needed else 2 if separator == " " else 0
        if sure or (not is_prose and (fits or understood >= enough)):
            options.append(((fits, understood), ((sure, understood), cells)))
    return max(options, key=lambda option: option[0])[1] if options else None


def _units(line: str, layout: Layout) -> list[str] | None:
    """The line as a row of units below the names, if it is one."""
    for _, cells in _cuts(line, layout):
        if len(cells) == 1 and not dimension_of(cells[0]):
            cells = [match[0] for match in BRACKETS.finditer(line)]
        words = [cell for cell in cells if not is_missing(cell)]
        if any(is_value(cell) and cell != "1" for cell in cells) or not layout.has_width(cells):
            continue
        known = [word for word in words if dimension_of(word.strip("[]() "))]
        is_text = 2 * len(words) > len(cells) and not any(map(is_value, cells))
        is_prose = layout.separator == " " and _PROSE.search(line) and not _is_units(cells)
        if (known or (is_text and not COMMENT.match(line))) and not is_prose:
            return [cell.strip("[]() -") for cell in cells]
    return None


def _groups(lines: Sequence[str], labels: Sequence[str], layout: Layout) -> dict[int, list[str]]:
    """Rows above the names that say what each x, y and z belongs to, by their line."""
    axes = [label for label in labels if parse(label).axis]
    groups = {}
    for k in reversed(range(len(lines))):
        cells = cut(_uncommented(lines[k]), layout.separator)
        if is_blank(lines[k]) or not layout.has_width(cells):
            break
        heads = [parse(cell) for cell, label in zip(cells, labels) if cell and parse(label).axis]
        # A title or a setting, padded to the table's width, names no quantity above an axis.
        says_what = any((head.quantity or head.unit) and not head.axis for head in heads)
        if layout.separator == " " and _PROSE.search(lines[k]):
            break
        if "ID" not in cells and heads and (says_what or len(set(axes)) < len(axes)):
            groups[k] = cells + [""] * (len(labels) - len(cells))
    return dict(sorted(groups.items()))


def _qualified(labels: Sequence[str], groups: Sequence[Sequence[str]]) -> list[str]:
    """Each axis with its groups' names. A merged cell is written once, above its first column."""
    result, current = [], [""] * len(groups)
    for k, label in enumerate(labels):
        has_axis = bool(parse(label).axis)
        current = [row[k] or last if has_axis else "" for row, last in zip(groups, current)]
        above = current if label else [row[k] for row in groups]
        # A name that says what it is keeps that meaning, under whatever heading.
        if parse(label).quantity:
            above = [word for a in above for word in a.split() if not parse(word).quantity]
        result.append(" ".join(filter(None, [*above, label])))
    return result


def find_header(above: Sequence[str], layout: Layout) -> Header:
    """The line whose labels are best understood, or else the nearest that fits the rows."""
    found = {k: fit for k, line in enumerate(above) if (fit := _labels(line, layout))}
    found = {k: fit for k, fit in found.items() if not _is_units(fit[1])} or found
    if not found:
        return Header()

    def rank(k: int) -> tuple[bool, int, int, int]:
        (sure, understood), labels = found[k]
        # Names differ from one another, where units and groups repeat.
        return sure, understood, len(set(labels)) == len(labels), k

    def meaning(k: int) -> list[tuple[str, str]]:
        return [(name.quantity, name.axis) for name in map(parse, found[k][1])]

    best = max(found, key=rank)
    strength, labels = found[best]
    rivals = (k for k in found if found[k][0] == strength and meaning(k) != meaning(best))
    rival = next(rivals, None) if strength[1] >= 4 else None
    groups = _groups(above[:best], labels, layout)
    below = next((k for k in range(best + 1, len(above)) if not is_blank(above[k])), None)
    units = None if below is None else _units(above[below], layout)
    lines = [*groups, best, *([below] if units and below else [])]
    labels = _qualified(labels, list(groups.values()))
    names = [
        parse(label, unit) for label, unit in zip(labels, [*(units or ()), *[""] * len(labels)])
    ]
    return Header(names, lines, rival)
