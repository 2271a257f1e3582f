"""The words that columns are named with."""

import re


def _by_word(meanings: dict[str, str]) -> dict[str, str]:
    return {word: meaning for meaning, words in meanings.items() for word in words.split()}


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


QUANTITIES = _by_word(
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
AXES = _by_word(
    {
        **{axis: axis for axis in ("x", "y", "z", "w", "up", "down")},
        "roll": "roll bank phi",
        "pitch": "pitch theta",
        "yaw": "yaw heading azimuth psi",
        "east": "east easting",
        "north": "north northing",
    }
)
# Letters that are axes of one quantity alone.
OWN_AXES = {
    "quaternion": _by_word({"x": "i", "y": "j", "z": "k", "w": "r s re real scalar"}),
    "position": _by_word({"north": "n", "east": "e", "down": "d", "up": "u"}),
}
TIME = re.compile(r"\w*(time(?!step|out)|stamp)\w*|ts|date|utc|epoch|clock|elapsed")
FRACTIONS = _words("frac fraction subsec subseconds")
COUNTER = re.compile(r"frames?|(time)?steps?|packet|counter|sample|seq")
PLACE = re.compile(r"(?P<latitude>lat|(?!co)\w*latitude)|(?P<longitude>lon|long|lng|\w*longitude)")

# Something else that has axes or a time in its name: a rate, an error, another sensor's reading.
OTHER = re.compile(
    r"(lin|ang|free|raw|user)?(vel(ocit\w*)?|acc(el\w*)?|accuracy|gyr(o|oscope)?|mag(n\w*)?)[xyz]?"
    r"|grav(ity)?|omega|(co)?var(iance)?|cov|std(ev|dev)?|sd"
    r"|sigma|err(or)?|uncertainty|bias|rates?|\w*speed|delta|diff|dot|force|torque|twist|linear"
    r"|angular|wind|scale|offset|dt|duration|exposure|latency|delay|period|reset|zone|dq|dv"
)
OTHER_LETTERS = re.compile(r"[vawgmbfd]|b[wag]|d[pqr]")
# Numbers that are neither a coordinate nor a clock.
LABELS = _words(
    """id index count number label class subject participant user trial take run session episode rep
    replicate video score confidence quality battery temp temperature pressure humidity distance"""
)
# What a controller asked for is no rival of what was measured.
SET_POINTS = _words("des desired cmd command commanded setpoint sp goal")
# Where a pose is measured, or by which clock. These are no units.
CONTEXT = _words(
    """w world global local map odom odometry body base link device cam camera sensor imu enu ned
    nwu ecef utm pose transform gt est estimate true ref frame lab room utc gmt gps unix posix epoch
    ros sim host system sys wall boot start rel relative abs absolute elapsed sample step stamp time
    raw float double int value iso tai since vicon mocap recv received recorded"""
)
SIDES = _words("east north up down forward front back left right")
# What may stand beside an angle's unit, and leaves its size alone.
ANGLE_REMARKS = CONTEXT | _words(
    """n s e w t north south east west positive decimal magnetic mag from of in clockwise cw x y z
    intrinsic extrinsic xyz zyx zxz bunge rhr wgs wgs84 84 nad83 nad27 gda94 etrs89 epsg 4326"""
)
# Words that change the size of a unit, or are a unit that is not converted.
ANGLE_SCALE = re.compile(
    r"tens|tenths|hundredths|gons?|grad(ian)?s?|mils?|revs|revolutions|turns|cycles|semicircles"
    r"|arc(min|sec)\w*|minutes|seconds|hours?|hrs?|ddmm\w*|dms?|sectors?|pt|sin|cos|abs"
    r"|(deci|centi|milli|micro|[dmuμ])(deg|rad)\w*"
)
TIME_SCALES = _words("tick ticks week weeks wk month months year years yr jd mjd julian doy")

# The words of a flag's name.
LOST = _words("lost occluded invalid missing hidden untracked dropout")
VALID = _words("valid tracked tracking ok")
OUTCOMES = _words("visible success detected found")
STATES = _words("state status")
FLAG_SUBJECTS = _words(
    """is was has not flag pose track tracking data position pos orientation rotation frame marker
    markers body rigid object target tag camera cam slam vio odom mocap estimate head hmd hand"""
)
# Beside its x, y and z, these make a vector a direction.
DIRECTIONS = _words("n u normal norm dir direction unit axis pole gaze ray bearing")
