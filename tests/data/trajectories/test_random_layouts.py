"""A known trajectory, written in a random layout, reads back as itself or is refused."""

import numpy as np
from scipy.spatial.transform import Rotation

from manijax.data import DataError

TIME_UNITS = {"s": 1, "Seconds": 1, "ms": 1e3, "msec": 1e3, "µs": 1e6, "usec": 1e6, "ns": 1e9}
LENGTH_UNITS = {"m": 1, "mm": 1e3, "cm": 100, "Millimeters": 1e3, "ft": 1 / 0.3048, "ell": 0.875}
TIMES = ["t", "time", "timestamp", "stamp", "sim time", "header stamp", "zeit", "tracking time"]
POSITIONS = ["", "p", "t", "pos", "position", "translation", "tool", "pose position", "ort"]
QUATERNIONS = ["q", "quat", "ori", "rotation", "att", "pose orientation", "dreh"]
OTHERS = ["v", "vel", "gyro", "acc", "angular velocity", "pos std", "b w"]
JOINS = ["_".join, ".".join, "/".join, lambda words: "".join(word.title() for word in words)]


def random_file(random):
    """The text, and the times and poses that it holds."""

    def pick(options):
        return list(options)[random.integers(len(options))]

    def name(*parts, unit=""):
        words = " ".join(parts).split()
        if unit and unit_style == "suffix":
            return join([*words, unit])
        return join(words) + (unit_style.format(unit) if unit and "{" in unit_style else "")

    n, step = int(random.integers(5, 15)), pick([0.005, 0.02, 0.1, 0.5])
    times = pick([0, 12.5, 1500, 1.7e9]) + step * np.arange(n)
    positions = random.normal(size=3) + random.normal(size=(n, 3)).cumsum(0) / 10
    turns = Rotation.random(n, rng=random)
    join, unit_style = pick(JOINS), pick([" ({})", "[{}]", "suffix", "row"])
    has_header = random.random() < 0.85
    time_unit, length_unit = (pick(TIME_UNITS), pick(LENGTH_UNITS)) if has_header else ("s", "m")
    ticks = times * TIME_UNITS[time_unit]
    ticks = ticks if TIME_UNITS[time_unit] == 1 else ticks.round().astype(int)
    stated = time_unit if random.random() < 0.8 else ""

    # Each block is a list of columns: a name, a unit and the values.
    blocks = [[(name(pick(TIMES), unit=stated), stated, ticks)]]
    place, scaled = pick(POSITIONS), positions.T * LENGTH_UNITS[length_unit]
    blocks += [[(name(place, a, unit=length_unit), length_unit, v) for a, v in zip("xyz", scaled)]]
    form = pick(["quaternion", "quaternion", "numbered", "matrix", "angles"])
    q = dict(zip("xyzw", turns.as_quat().T * random.choice([-1, 1], n)))
    order, turn = pick(["xyzw", "wxyz"]), pick(QUATERNIONS)
    if form == "quaternion" or not has_header:
        # Without a header, nothing can tell TUM's order from the other.
        blocks += [[(name(turn, a), "", q[a]) for a in (order if has_header else "xyzw")]]
    elif form == "numbered":
        blocks += [[(name(turn, str(k)), "", q[a]) for k, a in enumerate(order)]]
    elif form == "matrix":
        m = turns.as_matrix()
        blocks += [[(f"R{i + 1}{j + 1}", "", m[:, i, j]) for j in range(3) for i in range(3)]]
    else:
        angles = turns.as_euler("ZYX").T
        blocks += [
            [(name(a, unit="rad"), "rad", v) for a, v in zip(("yaw", "pitch", "roll"), angles)]
        ]
    if random.random() < 0.5:
        other = pick(OTHERS)
        blocks += [[(name(other, a), "", random.normal(size=n)) for a in "xyz"]]
    if random.random() < 0.5:
        blocks = [blocks[k] for k in random.permutation(len(blocks))]
    names, units, values = zip(*(column for block in blocks for column in block))

    separator, decimal = pick([(",", "."), (", ", "."), ("\t", "."), (" ", "."), (";", ",")])
    lines = [separator.join(str(v[k]).replace(".", decimal) for v in values) for k in range(n)]
    if has_header:
        below = [separator.join(unit or "-" for unit in units)] if unit_style == "row" else []
        lines = [pick(["", "", "#", "# ", "% "]) + separator.join(names), *below, *lines]
    lines = [*pick([[], ["# made by the rig in the lab"], ["Run 7", ""]]), *lines]
    return pick(["\n", "\r\n"]).join(lines), times, positions, turns, form == "angles"


def test_a_random_layout_gives_the_same_poses_or_a_refusal(read):
    random, refused = np.random.default_rng(0), 0
    for _ in range(400):
        text, times, positions, turns, has_angles = random_file(random)
        try:
            found = read(text, euler="ZYX" if has_angles else None)
        except DataError as error:
            assert "--" in str(error), text
            refused += 1
            continue
        np.testing.assert_allclose(found.times, times, rtol=0, atol=1e-5, err_msg=text)
        np.testing.assert_allclose(found.poses[:, :3, 3], positions, atol=1e-9, err_msg=text)
        np.testing.assert_allclose(
            found.poses[:, :3, :3], turns.as_matrix(), atol=1e-9, err_msg=text
        )
    # Unknown words and units, and numbered quaternions, make up about half.
    assert 100 < refused < 260
