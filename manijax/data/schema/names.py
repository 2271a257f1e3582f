"""A column's name, understood by its parts: a quantity, an axis, a unit, and words for the frame.

``qw_world_device`` is the w of a quaternion in the frame (world, device), and ``PosX (mm)`` is the
x of a position in millimetres.
"""

import functools
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from manijax._core.text import printable
from manijax.data.schema import vocabulary
from manijax.data.schema.units import dimension_of, per_base
from manijax.data.schema.vocabulary import AXES, CONTEXT, OTHER, QUANTITIES

BRACKETS = re.compile(r"[\[({]([^\[\](){}]*)[\])}]")
_CAMEL = r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])"
_GLUED = (
    r"(t|ts|\w*time|\w*stamp)((?:[mμun]|milli|micro|nano)?sec\w*|[mμun]s)",
    r"(lat|latitude|lon|long|lng|longitude)(deg|degrees|dd|rad|min|[nsewdm])",
    r"(q|quat)([ijkrs])",
    r"(p)([ned])",
)
# An index, a residue such as i+1, or a range in degrees.
_NO_UNIT = r"^\s*(\d\d?|[in]\W*\d*)\s*$|[-+−±]?\b(0|1|90|180)°? ?(-|–|to|\.\.)\W*(90|180|359|360)\b"
# A power of ten beside an angle's name, as in dir_x10 or deg100.
_FACTOR = (
    r"(?<![a-z])[x×*/] ?10+\b|\b(10+s|e-?\d)\b|(deg\w*?|rad|°) ?10+\b|\b(10+|0\.0*1) ?(deg|rad|°)"
)


@dataclass(frozen=True)
class Name:
    """A column's name.

    Attributes:
        quantity: one of `vocabulary.QUANTITIES`; time, counter, latitude, longitude or other.
        frame: the words that are left.
        suffix: a last word that stands where a unit would, and is not known.
        below: what a row of units says of the column.
    """

    text: str
    words: tuple[str, ...] = ()
    quantity: str = ""
    axis: str = ""
    unit: str = ""
    frame: tuple[str, ...] = ()
    suffix: str = ""
    below: str = ""

    @property
    def understood(self) -> bool:
        """Whether it could name a part of a pose or of a place."""
        if self.quantity in ("time", "latitude", "longitude"):
            return True
        return bool(self.axis) and (self.quantity not in ("", "other") or self.axis in self.words)

    @property
    def angle_unit(self) -> str:
        """All that it says of an angle's size, whether that is a known unit or not."""
        outside = BRACKETS.sub(" ", self.text)
        words = split_words(outside)
        if scaled := [
            w for w in words if vocabulary.ANGLE_SCALE.fullmatch(w) and dimension_of(w) != "angle"
        ]:
            return scaled[0]
        spaced = re.sub(_CAMEL, " ", outside).lower().replace("_", " ")
        if "dege7" not in words and (factor := re.search(_FACTOR, spaced)):
            return f"a factor, {factor[0]}"
        said = [_without_remarks(part) for part in (*BRACKETS.findall(self.text), self.below)]
        spelled = [word for word in self.words[1:] or self.words if dimension_of(word) == "angle"]
        return " ".join(dict.fromkeys(filter(None, said))) or "".join(spelled[-1:])


def plain_name(name: str) -> str:
    """In lower case, with letters and digits alone."""
    return re.sub(r"[\W_]", "", name.lower())


def split_words(text: str) -> list[str]:
    """The words and numbers of a name, in lower case."""
    text = re.sub(_CAMEL, " ", text.replace("°", " deg "))
    text = " ".join(re.findall(r"[^\W\d_]+|\d+", text.lower()))
    text = re.sub(r"\b([mμun]|milli|micro|nano) (?=sec|s$)", r"\1", text)
    text = re.sub(r"\brot(ation)? vec(tor)?\b|\baxis angle\b|\bangle axis\b", "rotvec", text)
    text = re.sub(r"\b(deg ?)?e 7$", "dege7", text.replace("time step", "timestep"))
    return text.split()


def without_unit(text: str) -> tuple[str, str]:
    """Any column's name and its unit, which is in a last bracket or is a last word that is one."""
    if match := re.fullmatch(r"(.+?)\s*[\[(]\s*(°|[^\W\d][^\[\]()]*)[\])]", text):
        is_index = re.fullmatch(r"[ijknxyzw]\s*([-+]\s*\d)?", match[2].lower())
        return (text, "") if is_index else (match[1], match[2].strip())
    match = re.fullmatch(r"(.+?)(?:[ _./-]+|(?<=[a-z])(?=[A-Z]))([^\W\d_]+|°)", text)
    return (match[1], match[2]) if match and dimension_of(match[2]) else (text, "")


def _without_remarks(unit: str) -> str:
    """``degrees true`` as degrees, and ``0-360`` as nothing."""
    unit = re.sub(r"(?i)(deg ?)?e7", "dege7", re.sub(_NO_UNIT, " ", unit))
    parts = re.findall(r"\d[\w.]*|°|[^\W_]+", re.sub(_CAMEL, " ", unit).lower())
    return " ".join(part for part in parts if part not in vocabulary.ANGLE_REMARKS)


def _unglued(word: str) -> list[str]:
    """``posx`` as pos and x, ``timems`` as time and ms."""
    if word in QUANTITIES or word in AXES:
        return [word]
    for pattern in _GLUED:
        if match := re.fullmatch(pattern, word):
            return list(match.groups())
    for match in re.finditer("[xyzw]", word):
        before = word[: match.start()]
        after = word[match.end() :]
        if (not before or before in QUANTITIES) and (not after or per_base(after, "length")):
            return [part for part in (before, match[0], after) if part]
        if not before and (after in QUANTITIES or OTHER.fullmatch(after)):
            return [match[0], after]
    return [word]


def _open_brackets(text: str) -> tuple[str, str]:
    """The name, with any axis or frame from its brackets; and the rest of them, which is a unit."""
    units = []
    outside = {part for word in split_words(BRACKETS.sub(" ", text)) for part in _unglued(word)}

    def opened(match: re.Match[str]) -> str:
        kept = []
        for part in re.split("[,;]", match[1]):
            words = split_words(part)
            # After an axis, a side only explains it.
            if outside & set("xyzw") and words and set(words) <= vocabulary.SIDES:
                continue
            is_index = re.fullmatch(r"\s*\d\d?\s*", part)
            if is_index or all(w in CONTEXT or w in AXES or w in QUANTITIES for w in words):
                kept.append(part)
            else:
                units.append(part.strip())
        return f" {' '.join(kept)} "

    return BRACKETS.sub(opened, text), " ".join(units)


def _take_unit(words: list[str]) -> str:
    """Remove a unit from the words. One that could be another word must come last."""
    # After a quantity, s is a scalar part, and d is down.
    if len(words) > 1 and words[-1] in ("s", "d", "h") and words[-2] in QUANTITIES.keys() - {"t"}:
        return ""
    for k in reversed(range(len(words))):
        is_last = k > 0 and all(word in AXES for word in words[k + 1 :])
        is_unmistakable = len(words[k]) > 1 and words[k] not in ("in", "min")
        # In time_of_day, the day is no unit.
        is_free = not words[k].isdecimal() and words[k - 1 : k] != ["of"]
        if is_free and (is_last or is_unmistakable) and dimension_of(words[k]):
            unit = words.pop(k)
            if k > 1 and words[k - 1] in ("10", "100"):
                return words.pop(k - 1) + unit
            if k > 0 and words[k - 1] == "in":
                del words[k - 1]
            return unit
    return ""


def _take_axis(words: list[str]) -> tuple[str, list[str]]:
    """Remove the axis from the words. Also returns the words that came after it."""
    if words[-2:] in (["phi", "1"], ["phi", "2"]):
        return words.pop(-2) + words.pop(), []
    own = [vocabulary.OWN_AXES.get(QUANTITIES.get(word, ""), {}) for word in words if word != "t"]
    # A letter is surer than a word: "up_x" is the x of a vector named up.
    for axes in ({a: a for a in "xyz"}, AXES, *own):
        if found := [k for k, word in enumerate(words) if word in axes]:
            return axes[words.pop(found[-1])], words[found[-1] :]
    axis = ""
    while len(words) > 1 and words[-1].isdecimal() and len(axis) < 2:
        axis = words.pop() + axis
    if not axis and words and re.fullmatch(r"\w+[xyzw]", words[-1]):
        axis = words[-1][-1]
        words[-1] = words[-1][:-1]
    return axis, []


def _take_quantity(words: list[str], lead: str) -> str:
    """Remove the words for the quantity. A whole word is surer than a letter.

    ``lead`` is the first word, if it stands before an x, y or z, as the v of a velocity does.
    """
    named = [word for word in words if word in QUANTITIES]
    spelled = [QUANTITIES[word] for word in named if len(word) > 1]
    if not spelled and vocabulary.OTHER_LETTERS.fullmatch(lead) and not set("pqt") & set(words):
        return "other"
    if not named:
        return ""
    # "rotation" gives way to a word that says in which form.
    specific = [quantity for quantity in spelled if quantity != "rotation"]
    letter = min(named, key=lambda word: (word != "q", word == "r"))
    quantity = (specific or spelled or [QUANTITIES[letter]])[-1]
    gone = [word for word in named if len(word) > 1 or QUANTITIES[word] == quantity]
    words[:] = [word for word in words if word not in gone]
    return quantity


def _suffix(after: Sequence[str]) -> str:
    last = after[-1] if after and "of" not in after else ""
    is_factor = re.fullmatch("10+", last)
    return last if is_factor or (len(last) > 1 and last.isalpha() and last not in CONTEXT) else ""


@functools.lru_cache(65_536)
def parse_name(text: str, below: str = "") -> Name:
    """``below`` is what a row of units says of this column."""
    bare, bracketed = _open_brackets(unicodedata.normalize("NFKC", text))
    words = split_words(bare)
    # In "x_px" the axis is plain already, so the last word is not p and x.
    if not set("xyz") & set(words) and "time" not in words:
        words = [part for word in words for part in _unglued(word)]
    name = functools.partial(Name, printable(text), tuple(words), below=printable(below))
    if any(map(OTHER.fullmatch, words)):
        return name("other")
    spelled = _take_unit(words)
    unit = printable(bracketed or below or spelled)
    for word in words:
        if place := vocabulary.PLACE.fullmatch(word):
            return name(place.lastgroup or "", "", unit, tuple(w for w in words if w != word))
    has_axis = any(word in AXES or word.isdecimal() for word in words)
    timed = [w for w in words if vocabulary.TIME.fullmatch(w) or (w == "t" and not has_axis)]
    if timed:
        return name("time", "", unit, tuple(words), _suffix(words[words.index(timed[0]) + 1 :]))
    if "".join(words) in vocabulary.FRACTIONS or (dimension_of(spelled) == "time" and not has_axis):
        return name("time", "", unit, tuple(words))
    if words and vocabulary.COUNTER.fullmatch(words[0]) and not has_axis:
        return name("counter", "", unit, tuple(words))
    axis, after = _take_axis(words)
    is_led = axis in ("x", "y", "z") and len(words) > len(after)
    quantity = _take_quantity(words, words[0] if is_led else "")
    if axis in ("roll", "pitch", "yaw", "phi1", "phi2"):
        quantity = "angles"
    return name(quantity, axis, unit, tuple(words), _suffix([w for w in after if w in words]))
