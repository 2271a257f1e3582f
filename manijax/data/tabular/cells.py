"""What a line or a cell looks like."""

import csv
import re
from collections.abc import Iterator

from manijax.data.tabular.text import MAX_LINE

MISSING = (
    *("", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None"),
    *("nan", "NaN", "NAN", "-nan", "-nan(ind)", "nan(ind)"),
)
# A spreadsheet's error, such as #N/A or #DIV/0!, is a cell and no comment.
COMMENT = re.compile(r'[\s"]*(#(?!(N/A|[A-Z/0]+[!?])([\s,;"]|$))|%|//|```)')
NUMBER = re.compile(r"[-+−]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+−]?\d+)?")
# The mark in 1,234 or 1.234 may be decimal, or may set thousands apart.
AMBIGUOUS = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")
GROUPED = re.compile(
    r"[-+−]?[1-9]\d{0,2}(?P<mark>[.,' \xa0\u202f])\d{3}((?P=mark)\d{3})*([.,]\d+)?"
)
_PART = r"\d+(?:[.,]\d+)?"
# 28.5°, 94.8W, N28.0 or 28°30'15"N.
ANGLE = re.compile(
    rf"(?P<before>[NSEW](?= ?\d+[.,°º]))? ?(?P<sign>[-+−])?(?P<degrees>{_PART}) ?"
    rf"(?:[°º] ?(?:(?P<minutes>{_PART}) ?['′’] ?(?:(?P<seconds>{_PART}) ?(?:[\"″”]|''))?)?)?"
    r" ?(?P<after>[NSEW])?"
)
COMPASS = tuple("N NNE NE ENE E ESE SE SSE S SSW SW WSW W WNW NW NNW".split())  # noqa: SIM905
_TIME = re.compile(r"\d{4}[-/]\d\d[-/]\d\d([T ]\d\S*)?|\d+(:\d\d){1,2}([.,]\d+)?")
_DATE_THEN_TIME = re.compile(r"(?<=\d{4}-\d\d-\d\d) (?=\d\d:\d\d)")
_OPEN_QUOTE = re.compile(r'(?:^|[,;|\t ])"(?:[^"]|"")*+\Z')


def squeezed(line: str) -> str:
    """A line whose cells are between spaces, with one space between them and none in a date."""
    return " ".join((_DATE_THEN_TIME.sub("T", line) if ":" in line else line).split())


def cut(line: str, separator: str) -> list[str]:
    line = squeezed(line) if separator == " " else line.replace("\n", " ")
    if '"' in line and (separator in line or len(line) < csv.field_size_limit()):
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    else:
        cells = line.split(separator)
    return [cell.strip() for cell in cells]


def is_number(cell: str) -> bool:
    """Whether it is one number, if perhaps with marks for thousands or as an angle."""
    return bool(NUMBER.fullmatch(cell) or ANGLE.fullmatch(cell) or GROUPED.fullmatch(cell))


def is_value(cell: str) -> bool:
    """Whether it is a number, an angle, a date or a time of day, or a matrix of nine numbers."""
    if len(parts := cell.split()) == 9:
        return all(map(NUMBER.fullmatch, parts))
    return is_number(cell) or bool(_TIME.fullmatch(cell))


def compass_point(cell: str) -> int | None:
    """Sixteenths of a turn from north, of ``SSW`` or ``north-east``."""
    letters = re.sub(r"(?<=[NS])(ORTH|OUTH)|(?<=[EW])[AE]ST|(?<=\w)[ _-](?=\w)", "", cell.upper())
    return COMPASS.index(letters) if letters in COMPASS else None


def is_missing(cell: str) -> bool:
    return cell in MISSING or cell.lower().lstrip("+-") in ("inf", "infinity")


def is_blank(line: str) -> bool:
    """Whether it is empty, or is a rule as below a header."""
    return not line.strip(' \t\n,;|"') or bool(re.fullmatch(r"[\s|+:]*[-=]{3}[-=\s|+:]*", line))


def whole_record(line: str, rest: Iterator[str]) -> str:
    """A line, with those after it that a quoted cell runs over."""
    is_comment = COMMENT.match(line) and not re.match(r"#\d", line)
    if line.count('"') % 2 and _OPEN_QUOTE.search(line) and not is_comment:
        for more in rest:
            line += more
            if more.count('"') % 2 or len(line) > MAX_LINE:
                break
    return line
