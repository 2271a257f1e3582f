"""What a line or a cell looks like."""

import csv
import re

MISSING = (
    *("", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None"),
    *("nan", "NaN", "NAN", "-nan", "-nan(ind)", "nan(ind)"),
)
# A spreadsheet's error, such as #N/A or #DIV/0!, is a cell and no comment.
COMMENT = re.compile(r'[\s"]*(#(?!(N/A|[A-Z/0]+[!?])([\s,;"]|$))|%|//|```)')
NUMBER = re.compile(r"[-+−–]?(\d*[.,]\d+|\d+\.?)([eE][-+−]?\d+)?")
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
_TIME = re.compile(r"\d{4}[-/]\d\d[-/]\d\d([T ]\d[^\s,;|]*)?|\d+(:\d\d){1,2}([.,]\d+)?")
_BLANK = re.compile(r'[\s,;|"]*|[\s|+:]*[-=]{3}[-=\s|+:]*')


def cut(line: str, separator: str) -> list[str]:
    """A line's cells. A space stands for any run of spaces and tabs."""
    if separator == " ":
        line = re.sub(r"[ \t\n]+", " ", line.strip())
    if '"' not in line or separator not in line:
        return [cell.strip().strip('"') for cell in line.split(separator)]
    reader = csv.reader([line.rstrip("\n")], delimiter=separator, skipinitialspace=True)
    return [cell.strip() for cell in next(reader)]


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
    return bool(_BLANK.fullmatch(line))
