"""The columns of a table that frame an object: its box, the camera, and the image's size."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from manijax.data.schema import Header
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
    suspects = _named(header, f".*{_BOX}.*|(bb|roi|rect|crop|det)({'|'.join('xywh')})\\w*", taken)
    suspects = [k for k in suspects if k not in header.words or k in header.find_all(_BOX)]
    parts = {part: _part(header, part, [*taken, *header.words]) for part in _PARTS}
    sides = parts.pop("width") + parts.pop("height")
    edges = [k for columns in parts.values() for k in columns]
    # With a z, x and y are a position. With an fx, cx and cy are the camera's.
    places = ["[xy]0", "[uv]0?", "col|row"]
    places += ["[xy]"] if header.find("z") is None else []
    places += ["c[xy]"] if header.find("fx") is None else []
    corner = _named(header, f"({'|'.join(places)})(px)?", taken)
    if len(edges) > 1 and len(edges + corner + sides) > 2 or len(sides) > 1 and len(corner) > 1:
        suspects += corner + edges + sides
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
