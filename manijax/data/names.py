"""A column's name, understood by its parts: a quantity, an axis, a unit, and words for the frame.

``qw_world_device`` is the w of a quaternion in the frame (world, device), and ``PosX (mm)`` is the
x of a position in millimetres. Columns that differ in their axis alone are a family.
"""

import functools
import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from manijax.data.units import dimension_of, per_base


def _by_word(words: dict[str, str]) -> dict[str, str]:
    return {word: meaning for meaning, spellings in words.items() for word in spellings.split()}


_QUANTITIES = _by_word(
    {
        "position": "p t pos posn position positions trans transl translation loc location tvec "
        "coord coordinate",
        "quaternion": "q qt qtn quat quaternion quaternions",
        "rotation": "r rot rotation ori orient orientation att attitude",
        "angles": "eul euler rpy angle angles",
        "rotvec": "rotvec rvec axisangle angleaxis helical rodrigues",
        "matrix": "mat matrix dcm rotmat",
    }
)
_AXES = _by_word(
    {
        "x": "x",
        "y": "y",
        "z": "z",
        "w": "w",
        "roll": "roll bank phi",
        "pitch": "pitch theta",
        "yaw": "yaw heading azimuth psi",
        "east": "east easting",
        "north": "north northing",
        "up": "up",
        "down": "down",
    }
)
# Letters that are axes of one quantity alone.
_OWN_AXES = {
    "quaternion": _by_word({"x": "i", "y": "j", "z": "k", "w": "r s re real scalar"}),
    "position": _by_word({"north": "n", "east": "e", "down": "d", "up": "u"}),
}
# Something else that has axes or a time in its name: a rate, an error, another sensor's reading.
_OTHER = re.compile(
    r"(lin|ang|free|raw|user)?(vel(ocit\w*)?|acc(el\w*)?|accuracy|gyr(o|oscope)?|mag(n\w*)?)[xyz]?"
    r"|grav(ity)?|omega|(co)?var(iance)?|cov|std(ev|dev)?|sd"
    r"|sigma|err(or)?|uncertainty|bias|rates?|\w*speed|delta|diff|dot|force|torque|twist|linear"
    r"|angular|wind|scale|offset|dt|duration|exposure|latency|delay|period|reset|zone|dq|dv"
)
_OTHER_LETTERS = re.compile(r"[vawgmbfd]|b[wag]|d[pqr]")
_TIME = re.compile(r"\w*(time(?!step|out)|stamp)\w*|ts|date|utc|epoch|clock|elapsed")
_GLUED_TIME = re.compile(r"(t|ts|\w*time|\w*stamp)((?:[mμun]|milli|micro|nano)?sec\w*|[mμun]s)")
_COUNTER = re.compile(r"frames?|(time)?steps?|packet|counter|sample|seq")
_PLACE = re.compile(r"(?P<latitude>lat|(?!co)\w*latitude)|(?P<longitude>lon|long|lng|\w*longitude)")
_GLUED_PLACE = re.compile(r"(lat|latitude|lon|long|lng|longitude)(deg|degrees|dd|rad|[nsew])")
# Words that say where a pose is measured, or by which clock, and so are no unit.
_CONTEXT = """w world global local map odom odometry body base link device cam camera sensor imu enu
ned nwu ecef utm pose transform gt est estimate true ref frame lab room utc gmt gps unix posix epoch
ros sim host system sys wall boot start rel relative abs absolute elapsed sample step stamp time raw
float double int value iso tai since"""
CONTEXT = frozenset(_CONTEXT.split())
_DIRECTIONS = {"east", "north", "up", "down", "forward", "front", "back", "left", "right"}
# Numbers that are neither a coordinate nor a clock.
_LABELS = """id index count number label class subject participant user trial take run session
episode rep replicate video score confidence quality battery temp temperature pressure humidity
distance"""
LABELS = frozenset(_LABELS.split())
FRACTIONS = ("frac", "fraction", "subsec", "subseconds")
_CAMEL = r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])"
BRACKETS = re.compile(r"[\[({]([^\[\](){}]*)[\])}]")


@dataclass(frozen=True)
class Name:
    """``quantity`` is one of `_QUANTITIES`, or time, counter, latitude, longitude or other."""

    text: str
    words: tuple[str, ...] = ()
    quantity: str = ""
    axis: str = ""
    unit: str = ""
    frame: tuple[str, ...] = ()
    # A last word that stands where a unit would, and is not known.
    suffix: str = ""

    @property
    def understood(self) -> bool:
        """Whether it could name a part of a pose or of a place."""
        known = self.quantity not in ("", "other") or self.axis in self.words
        return self.quantity in ("time", "latitude", "longitude") or bool(self.axis and known)


@dataclass(frozen=True)
class Family:
    """The columns of one vector, quaternion or matrix, by axis."""

    quantity: str
    frame: tuple[str, ...]
    columns: dict[str, int]

    def pick(self, axes: Sequence[str]) -> list[int] | None:
        """The columns of these axes, if it has them all."""
        return [self.columns[axis] for axis in axes] if set(axes) <= set(self.columns) else None

    def numbered(self, count: int) -> list[int] | None:
        """Its columns, if they are ``count`` in all and are numbered from 0 or from 1."""
        by_number = {int(axis): k for axis, k in self.columns.items() if axis.isdecimal()}
        if sorted(by_number) not in (list(range(count)), list(range(1, count + 1))):
            return None
        return [k for _, k in sorted(by_number.items())]


def plain_name(name: str) -> str:
    """In lower case, with letters and digits alone."""
    return re.sub(r"[\W_]", "", name.lower())


def printable(text: str) -> str:
    """With the characters that would steer a terminal written as escapes."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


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


def _without_brackets(text: str) -> tuple[str, str]:
    """A bracket holds an axis or a frame, which stays in the name, or else a unit."""
    units = []
    outside = (part for word in split_words(BRACKETS.sub(" ", text)) for part in _unglued(word))
    has_axis = not set("xyzw").isdisjoint(outside)

    def open_up(match: re.Match[str]) -> str:
        kept = []
        for part in re.split("[,;]", match[1]):
            words = split_words(part)
            # After an axis, a direction only explains it.
            if has_axis and words and set(words) <= _DIRECTIONS:
                continue
            is_index = re.fullmatch(r"\s*\d\d?\s*", part)
            if is_index or all(w in CONTEXT or w in _AXES or w in _QUANTITIES for w in words):
                kept.append(part)
            else:
                units.append(part.strip())
        return f" {' '.join(kept)} "

    return BRACKETS.sub(open_up, text), " ".join(units)


def _unglued(word: str) -> list[str]:
    """``posx`` as pos and x, ``timems`` as time and ms."""
    if word in _QUANTITIES or word in _AXES:
        return [word]
    if match := _GLUED_TIME.fullmatch(word) or _GLUED_PLACE.fullmatch(word):
        return list(match.groups())
    if match := re.fullmatch(r"(q|quat)([ijkrs])", word) or re.fullmatch("(p)([ned])", word):
        return list(match.groups())
    for match in re.finditer("[xyzw]", word):
        before, after = word[: match.start()], word[match.end() :]
        if (not before or before in _QUANTITIES) and (not after or per_base(after, "length")):
            return [part for part in (before, match[0], after) if part]
        if not before and (after in _QUANTITIES or _OTHER.fullmatch(after)):
            return [match[0], after]
    return [word]


def _take_unit(words: list[str]) -> str:
    """Remove a unit from the words. One that could be another word must come last."""
    # Here s is a scalar part, and d is down.
    if (
        len(words) > 1
        and words[-1] in ("s", "d", "h")
        and _QUANTITIES.get(words[-2])
        and words[-2] != "t"
    ):
        return ""
    for k in reversed(range(len(words))):
        is_last = k > 0 and all(word in _AXES for word in words[k + 1 :])
        unmistakable = len(words[k]) > 1 and words[k] not in ("in", "min")
        # In time_of_day, the day is no unit.
        is_free = not words[k].isdecimal() and words[k - 1 : k] != ["of"]
        if dimension_of(words[k]) and is_free and (is_last or unmistakable):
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
    own = [_OWN_AXES.get(_QUANTITIES.get(word, ""), {}) for word in words if word != "t"]
    # A letter is surer than a word: "up_x" is the x of a vector named up.
    for axes in ({a: a for a in "xyz"}, _AXES, *own):
        if found := [k for k, word in enumerate(words) if word in axes]:
            k = found[-1]
            return axes[words.pop(k)], words[k:]
    digits = ""
    while len(words) > 1 and words[-1].isdecimal() and len(digits) < 2:
        digits = words.pop() + digits
    if not digits and words and re.fullmatch(r"\w+[xyzw]", words[-1]):
        digits, words[-1] = words[-1][-1], words[-1][:-1]
    return digits, []


def _take_quantity(words: list[str], lead: str) -> str:
    """Remove the words for the quantity. A whole word is surer than a letter.

    ``lead`` is the first word, if it stands before an x, y or z, as the v of a velocity does.
    """
    named = [word for word in words if word in _QUANTITIES]
    spelled = [_QUANTITIES[word] for word in named if len(word) > 1]
    if not spelled and _OTHER_LETTERS.fullmatch(lead) and not {"p", "q", "t"} & set(words):
        return "other"
    if not named:
        return ""
    # "rotation" gives way to a word that says in which form.
    specific = [quantity for quantity in spelled if quantity != "rotation"]
    letters = sorted(named, key=lambda word: (word != "q", word == "r"))
    quantity = (specific or spelled or [_QUANTITIES[letters[0]]])[-1]
    gone = [w for w in named if len(w) > 1 or _QUANTITIES[w] == quantity]
    words[:] = [word for word in words if word not in gone]
    return quantity


@functools.lru_cache(4096)
def parse(text: str, unit: str = "") -> Name:
    """``unit`` is what a row of units says of this column."""
    bare, bracketed = _without_brackets(unicodedata.normalize("NFKC", text))
    words = split_words(bare)
    # In "x_px" the axis is plain already, so the last word is not p and x.
    if not set("xyz") & set(words) and "time" not in words:
        words = [part for word in words for part in _unglued(word)]
    name = functools.partial(Name, printable(text), tuple(words))
    if any(map(_OTHER.fullmatch, words)):
        return name("other", "", unit)
    spelled = _take_unit(words)
    unit = bracketed or unit or spelled
    for word in words:
        if place := _PLACE.fullmatch(word):
            return name(place.lastgroup or "", "", unit, tuple(w for w in words if w != word))
    has_axis = any(word in _AXES or word.isdecimal() for word in words)
    timed = [w for w in words if _TIME.fullmatch(w) or (w == "t" and not has_axis)]
    if timed or "".join(words) in FRACTIONS or (dimension_of(spelled) == "time" and not has_axis):
        after = words[words.index(timed[0]) + 1 :] if timed else []
        return name("time", "", unit, tuple(words), _suffix(after))
    if words and _COUNTER.fullmatch(words[0]) and not has_axis:
        return name("counter", "", unit, tuple(words))
    axis, after = _take_axis(words)
    is_led = axis in tuple("xyz") and len(words) > len(after)
    quantity = _take_quantity(words, words[0] if is_led else "")
    if axis in ("roll", "pitch", "yaw", "phi1", "phi2"):
        quantity = "angles"
    return name(quantity, axis, unit, tuple(words), _suffix([w for w in after if w in words]))


def _suffix(after: Sequence[str]) -> str:
    last = after[-1] if after and "of" not in after else ""
    return last if len(last) > 1 and last.isalpha() and last not in CONTEXT else ""


def families(names: Sequence[Name], taken: Collection[int] = ()) -> list[Family]:
    """The columns that have an axis, in groups. An axis that comes again starts another group."""
    groups: dict[tuple[str, tuple[str, ...]], list[dict[str, int]]] = {}
    for k, name in enumerate(names):
        if name.axis and name.quantity != "other" and k not in taken:
            alike = groups.setdefault((name.quantity, name.frame), [{}])
            if name.axis in alike[-1]:
                alike.append({})
            alike[-1][name.axis] = k
    return [Family(*key, columns) for key, alike in groups.items() for columns in alike]
