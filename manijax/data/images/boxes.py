"""The columns of a table that frame an object: its box, the camera, and the image's size."""

import re
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from manijax.data.schema import Header, plain_name
from manijax.data.schema.names import BRACKETS
from manijax.data.tabular import Table

_BOX = r"(bounding|b)?box(obj|visib|2d)?"
# How each part of a box is spelled by itself, and how else after the word "box".
_PARTS = {
    "left": ("left|xmin|minx|x1|xtl", "x"),
    "top": ("top|ymin|miny|y1|ytl", "y"),
    "right": ("right|xmax|maxx|x2|xbr", "right"),
    "bottom": ("bottom|ymax|maxy|y2|ybr", "bottom"),
    "width": ("width|w", "w"),
    "height": ("height|h", "h"),
    "centre x": ("xc|xcent(er|re)|cent(er|re)x", "cx"),
    "centre y": ("yc|ycent(er|re)|cent(er|re)y", "cy"),
}
# The forms of a box, by their roles in the option `columns`.
_FORMS = {
    "corners": ("left", "top", "right", "bottom"),
    "box": ("left", "top", "width", "height"),
    "centred": ("centre x", "centre y", "width", "height"),
}
# Names that may be of a box, and do not say how.
_BOX_WORD = re.compile(r"\w*bbox\w*|(bounding)?box\w*|(bb|roi|rect|crop)([xywh]\w*|left|top|\d)")
_EDGE = re.compile(
    r"\w*(left|top|right|bottom)\w*|\w*[xy](min|max|start|end|[012])|[rcuv](min|max)"
    r"|(start|end|tl|br)[xy]|[ltrb]"
)
IMAGE_WORD = "(image|img|im|frame)"
_CAMERA = ("fx", "fy", "cx", "cy")


def _named(header: Header, pattern: str, taken: Sequence[int]) -> list[int]:
    return [k for k in header.find_all(pattern) if k not in taken]


def _part(header: Header, part: str, taken: Sequence[int]) -> list[int]:
    alone, prefixed = _PARTS[part]
    if found := _named(header, f"{_BOX}({alone}|{prefixed})(px)?", taken):
        return found
    # A third point makes x1 to y2 key points.
    is_polygon = header.find("x3") is not None
    found = _named(header, f"({alone})(px)?", taken)
    return [k for k in found if not (is_polygon and k in header.find_all("[xy][12]"))]


def _like_a_box(header: Header, taken: Sequence[int]) -> list[int]:
    """The columns that could be parts of a box, whose names do not say which parts."""
    numbers = {
        plain_name(BRACKETS.sub("", name.text)).removesuffix("px") or "px": k
        for k, name in enumerate(header.names)
        if k not in taken and k not in header.words
    }

    def pairs(first: str, second: str, third: str = "?") -> list[int]:
        """Those whose names differ only in these endings, and have no sibling with the third."""
        stems = [name.removesuffix(first) for name in numbers if name.endswith(first)]
        stems = [stem for stem in stems if stem + second in numbers and stem + third not in numbers]
        stems = [stem for stem in stems if not re.fullmatch(not_of_a_box, stem)]
        return [numbers[stem + ending] for stem in stems for ending in (first, second)]

    not_of_a_box = f"{IMAGE_WORD}|f|c" if "fx" in numbers else IMAGE_WORD
    places = pairs("x", "y", "z") + pairs("u", "v") + pairs("l", "t") + pairs("left", "top")
    places += pairs("x0", "y0") + pairs("x1", "y1") + pairs("xmin", "ymin") + pairs("col", "row")
    sides = pairs("w", "h") + pairs("width", "height") + _named(header, "size|side", taken)
    edges = [] if "x3" in numbers else [k for name, k in numbers.items() if _EDGE.fullmatch(name)]
    suspects = [k for name, k in numbers.items() if _BOX_WORD.fullmatch(name)]
    suspects += _named(header, f"{_BOX}(es)?|roi|rect|xywh|xyxy", taken)
    if places and sides:
        suspects += places + sides
    if len(edges) > 3:
        suspects += edges
    # With a z, x and y are a position. Then w and h are still too brief for an image's size.
    if {"x", "y", "w", "h"} <= numbers.keys():
        suspects += [numbers[name] for name in "xywh"]
    return sorted(set(suspects))


def find_box(header: Header, taken: Sequence[int]) -> tuple[str, list[int]] | None:
    """A box's form and columns, by the options or the names. One that is unclear is refused."""
    stated = [form for form in _FORMS if form in header.given]
    if len(stated) > 1:
        raise header.error(f"is given two boxes: {stated[0]} and {stated[1]}")
    if stated:
        columns = list(header.given[stated[0]])
        return (stated[0], columns) if columns else None
    for form, parts in _FORMS.items():
        found = [_part(header, part, taken) for part in parts]
        if all(len(columns) == 1 for columns in found):
            return form, [columns[0] for columns in found]
    suspects = _like_a_box(header, taken)
    if not suspects:
        return None
    four = suspects if len(suspects) == 4 else "A+B+C+D"
    raise header.error(
        f"{', '.join(map(header.title, suspects))} may be the object's box: give "
        f"{header.option({'box': four})} for its left, top, width and height; the same with "
        "centred for its centre, width and height, or with corners for its left, top, right and "
        f"bottom; or {header.option({'box': None})} to use whole images"
    )


def read_boxes(table: Table, form: str, columns: Sequence[int]) -> Float[np.ndarray, "rows 4"]:
    """Left, top, width and height."""
    boxes = np.array(table.numbers(columns))
    if form == "corners":
        boxes[:, 2:] -= boxes[:, :2]
    if form == "centred":
        boxes[:, :2] -= boxes[:, 2:] / 2
    table.refuse(boxes[:, 2:].min(1) <= 0, "a box needs a positive width and height")
    table.refuse(boxes[:, 2:].max(1) <= 1, "a box must be in pixels, not shares of the image")
    return boxes


def find_camera(header: Header, has_box: bool) -> list[int]:
    """The columns of fx, fy, cx and cy. A part of a camera is refused, if a box would use it."""
    if "camera" in header.given:
        return list(header.given["camera"])
    found = [header.find(f"(cam|camera)?{name}(px)?") for name in _CAMERA]
    if None not in found:
        return [k for k in found if k is not None]
    parts = header.find_all(r"(cam|camera)?(f[xyuv]|focal\w*|intrinsics?\w*)|camk\d*|k|k11")
    if has_box and parts:
        whole = header.option({"camera": "FX+FY+CX+CY"})
        raise header.error(
            f"{header.title(parts[0])} may be a part of the camera, which needs fx, fy, cx and cy "
            f"in pixels: give {whole}, or {header.option({'camera': None})}"
        )
    return []


def read_cameras(table: Table, columns: Sequence[int]) -> Float[np.ndarray, "rows 3 3"]:
    numbers = table.numbers(columns)
    table.refuse(numbers[:, :2].min(1) <= 0, "fx and fy must be positive")
    cameras = np.tile(np.eye(3), (len(numbers), 1, 1))
    cameras[:, [0, 1, 0, 1], [0, 1, 2, 2]] = numbers
    return cameras


def find_size(header: Header, prefix: str, taken: Sequence[int]) -> list[int]:
    """The columns of a width and a height whose names start with ``prefix``."""
    found = [_named(header, f"{prefix}({side})", taken) for side in ("w|width", "h|height")]
    return [columns[0] for columns in found] if all(found) else []
