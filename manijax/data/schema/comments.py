"""What the lines above a table state: units, a rate, an order, a sequence."""

import functools
import re
from dataclasses import dataclass

from manijax.data.schema.names import parse_name
from manijax.data.schema.units import Dimension, dimension_of

_SUBJECTS: dict[Dimension, str] = {
    "time": r"time ?stamps?|times?|stamps?|t",
    "length": r"positions?|translations?|lengths?|distances?|coordinates?|t?x\W*t?y\W*t?z",
    "angle": r"(?:euler )?angles?|rotations?|orientations?|roll\W*pitch\W*yaw",
}
# The subject starts a clause, so that "focal length in mm" says nothing of positions.
_CLAUSE = r"(?:^\W*|[,;:.]\s*|\band |\bwith )(?:all |the )*"
_VERB = r"\W+(?:(?:are|is|given|measured|expressed|stored|in)\W+)*"
_RATE = r"(?:capture )?frame ?rate|(?:(?:update|sampl\w+|data|output) ?)?(?:rate|frequency)|fps"
_SCALAR = r"\b(w|qw|scalar|real)\W+(part\W+)?(comes\W+|is\W+)?"
_ORDERS = {
    "wxyz": rf"(?<![a-z])(q?_?)w\W*\1x\W*\1y\W*\1z\b|{_SCALAR}first",
    "xyzw": rf"(?<![a-z])(q?_?)x\W*\1y\W*\1z\W*\1w\b|{_SCALAR}last",
}


@dataclass(frozen=True)
class Comments:
    """The lines above the rows that do not name the columns."""

    lines: tuple[str, ...] = ()

    def _all(self, pattern: str) -> list[str]:
        return [found for line in self.lines for found in re.findall(pattern, line, re.IGNORECASE)]

    def _units(self, dimension: Dimension) -> list[str]:
        subject = _SUBJECTS[dimension]
        title = rf"(?:(?:{subject})[ _]units?|units? (?:of|for) (?:{subject}))"
        named = self._all(rf"{_CLAUSE}{title}{_VERB}([\w°]+)")
        words = self._all(rf"{_CLAUSE}(?:{subject}){_VERB}([^\W\d]+|°)")
        words += self._all(r"\b(?:trajectory|poses?|values|data|qw|qz)\W+(?:are )?in ([^\W\d]+)")
        words += self._all(r"\b(?:t|[tp]?[xyz]|positions?|time\w*) ?[\[(]([^\W\d]+)[\])]")
        for listing in self._all(rf"{_CLAUSE}units?\b(.*)"):
            words += re.findall(r"(?<![\w/])(?!in\b\W*\w)([^\W\d]+|°)(?![\w/])", listing)
        known = [word for word in words if dimension_of(word) == dimension and word != "in"]
        return list(dict.fromkeys(named + known))

    @functools.cached_property
    def units(self) -> dict[Dimension, list[str]]:
        """Each unit that is stated for a dimension, also one that is not known."""
        return {dimension: self._units(dimension) for dimension in _SUBJECTS}

    @functools.cached_property
    def other_units(self) -> dict[Dimension, list[str]]:
        """Units that are not the usual one, and stand in no statement that is understood."""
        words = self._all(r"\b((?:centi|milli|micro|nano)[a-z]+|inches|radians)\b")
        words += self._all(r"\bunits?\W+(in)\W*$")
        return {kind: [word for word in words if dimension_of(word) == kind] for kind in _SUBJECTS}

    def rate(self) -> float | None:
        """Frames a second."""
        number = r"(\d+(?:\.\d+|,\d\d\b)?(?: ?k(?=hz))?)"
        rates = self._all(rf"export frame rate\W+{number}")
        rates += self._all(rf"{_CLAUSE}(?:{_RATE})(?:\W+hz)?\W+{number}")
        rates += self._all(rf"\b(?:sampled|recorded|captured) at {number} ?(?:hz|fps)")
        # Vicon writes the section's name, and its rate alone on the next line.
        vicon = r"(?m)^(?:Objects|Segments|Joints|Model Outputs)\W*\n(\d+(?:\.\d+)?)\W*$"
        rates += re.findall(vicon, "\n".join(self.lines))
        sizes = (float(re.sub("(?i) ?k", "e3", rate).replace(",", ".")) for rate in rates)
        return next(filter(None, sizes), None)

    def quaternion_orders(self) -> list[str]:
        """Each order that is stated. Two mean that there is a doubt."""
        if found := [order for order, pattern in _ORDERS.items() if self._all(pattern)]:
            return found
        names = map(parse_name, self._all(r"[^\W\d][\w.]{0,60}(?:[\[(]\w[\])])?"))
        axes = [name.axis for name in names if name.quantity in ("quaternion", "rotation")]
        if set("xyzw") <= set(axes):
            return ["wxyz" if axes.index("w") < axes.index("x") else "xyzw"]
        # Those who name Hamilton's convention often mean that w comes first, too.
        return list(_ORDERS) if self._all("hamilton") else []

    def matrix_order(self) -> str | None:
        """Whether a matrix is said to be written by "rows" or by "columns"."""
        found = self._all(r"\b(row|col)(?:umn)?[ _-]?(?:major|wise)|\bby (row|col)(?:umn)?s\b")
        orders = {"rows" if "".join(groups).lower() == "row" else "columns" for groups in found}
        return orders.pop() if len(orders) == 1 else None

    def is_world_to_body(self) -> bool:
        """Whether the poses are said to be inverse ones. POINTS2D is in COLMAP's, which are."""
        return bool(self._all(r"world[ _-]?(?:to|2)[ _-]?(?:cam|body)|\bPOINTS2D\b"))

    def euler(self, is_roll_pitch_yaw: bool) -> str | None:
        """A sequence of axes, as SciPy writes it."""
        found = set()
        for line in map(str.lower, self.lines):
            kinds = set(re.findall(r"\b(in|ex)trinsic\b", line))
            for axes in re.findall(r"\b([xyz])-?([xyz])-?([xyz])\b", line):
                sequence = "".join(axes)
                if len(kinds) == 1 and axes[0] != axes[1] != axes[2]:
                    found.add(sequence.upper() if kinds == {"in"} else sequence)
                elif is_roll_pitch_yaw and sequence == "zyx":
                    found.add("ZYX")
            if "bunge" in line:
                found.add("ZXZ")
        return found.pop() if len(found) == 1 else None
