"""The columns of a table that frame an object: its box, and the camera."""

from collections.abc import Collection, Sequence

import numpy as np
from jaxtyping import Float

from manijax.data.schema import Header
from manijax.data.schema.directions import triples
from manijax.data.tabular import Table

_BOX = r"(bounding|b)?box(obj|visib|2d)?"
# How each part of a box is spelled by itself, and how else after the word "box".
_LEFT = ("left|xmin|minx|x1|xtl", "x")
_TOP = ("top|ymin|miny|y1|ytl", "y")
_SIDES = (("width|w", "w"), ("height|h", "h"))
_CENTRE = (("xc|xcent(er|re)|cent(er|re)x", "cx"), ("yc|ycent(er|re)|cent(er|re)y", "cy"))
# The forms of a box, by their roles in the option `columns`.
_FORMS = {
    "corners": (_LEFT, _TOP, ("right|xmax|maxx|x2|xbr", "x2"), ("bottom|ymax|maxy|y2|ybr", "y2")),
    "box": (_LEFT, _TOP, *_SIDES),
    "centred": (*_CENTRE, *_SIDES),
}
# Names that may be of a box and do not say how: of the whole, of an edge, a place or a side.
_WHOLE = rf"\w*bbox\w*|{_BOX}\w*|(bb|roi|rect|crop)([xywh]\w*|left|top|\d)|roi|rect|xywh|xyxy"
_EDGE = r"\w*(left|top|right|bottom)\w*|\w*[xyuvrc](min|max|start|end|[012])|(start|end|tl|br)[xy]"
_PLACE = r"\w?[xy]|[uvlt]|col|row"
_SIDE = r"\w*(width|height)|(\w|obj\w*)?[wh]|size|side"
_NO_PART = r"(image|img|im|frame)\w*|(cam|camera)?f[xy]"


def _like_a_box(header: Header, taken: Collection[int]) -> list[int]:
    others = {*taken, *header.words, *header.find_all(_NO_PART)}
    if header.find("(cam|camera)?fx") is not None:
        others.update(header.find_all("(cam|camera)?c[xy]"))
    # With a z, x and y are a position. But then w and h are still too brief for an image's size.
    if header.find("h") is None:
        others.update(k for triple in triples(header, ()) for k in triple)
    whole = [k for k in header.find_all(f"({_WHOLE})(px)?") if k not in taken]
    edges, places, sides = (
        {*header.find_all(f"({pattern})(px)?")} - others
        for pattern in (f"{_EDGE}|[ltrb]", f"{_PLACE}|{_EDGE}", _SIDE)
    )
    places |= {k for k, name in enumerate(header.names) if {"x", "y"} & set(name.words)} - others
    if len(places) > 1 and sides:
        return sorted({*whole, *places, *sides})
    return sorted({*whole, *edges}) if len(edges) > 3 else whole


def find_box(header: Header, taken: Collection[int]) -> tuple[str, list[int]] | None:
    """A box's form and columns, by the options or the names. One that is unclear is refused."""
    stated = [form for form in _FORMS if form in header.given]
    if len(stated) > 1:
        raise header.error(f"is given two boxes: {stated[0]} and {stated[1]}")
    if stated:
        columns = list(header.given[stated[0]])
        return (stated[0], columns) if columns else None
    # A third point makes x1 to y2 key points.
    if header.find("x3") is not None:
        taken = {*taken, *header.find_all(r"[xy]\d+")}
    for form, parts in _FORMS.items():
        found = []
        for alone, prefixed in parts:
            named = header.find_all(f"{_BOX}({alone}|{prefixed})(px)?")
            named = named or header.find_all(f"({alone})(px)?")
            found.append([k for k in named if k not in taken])
        if all(len(columns) == 1 for columns in found):
            return form, [columns[0] for columns in found]
    if not (suspects := _like_a_box(header, taken)):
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
    found = [header.find(f"(cam|camera)?{name}(px)?") for name in ("fx", "fy", "cx", "cy")]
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
