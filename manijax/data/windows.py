"""Windows of consecutive poses, and the split into training and validation data."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Int

from manijax._core.errors import DataError
from manijax.data.trajectory import Trajectory, count_ticks, unbroken

# The part of a long stretch that validates. Recordings tend to start and end at rest.
_HELD_OUT = (0.6, 0.75)


def window_starts(stretches: Sequence[Trajectory], length: int) -> Int[np.ndarray, " windows"]:
    """Where each run of ``length`` poses within one stretch starts, with the stretches joined."""
    offsets = np.cumsum([0, *map(len, stretches)])
    runs = [np.arange(a, b - length + 1) for a, b in zip(offsets, offsets[1:])]
    return np.concatenate([np.zeros(0, int), *runs])


def long_enough(trajectory: Trajectory, rate: float, length: int) -> list[Trajectory]:
    """The stretches that give ``length`` poses or more at ``rate``. There must be one."""
    stretches = unbroken(trajectory, rate)
    longest = max(count_ticks(stretch, rate) for stretch in stretches)
    if longest < length:
        raise DataError(
            trajectory.name,
            f"too short: {length} poses in a row at {rate:g} Hz are needed, "
            f"and its longest stretch without a gap gives {longest}",
        )
    return [stretch for stretch in stretches if count_ticks(stretch, rate) >= length]


def hold_out(
    stretches: Sequence[Trajectory], rate: float, length: int
) -> tuple[list[Trajectory], list[Trajectory]]:
    """Training and validation stretches that share no pose.

    A long stretch gives up a piece of its time; of the short ones, every sixth is held out whole.
    """
    train, valid, short = [], [], []
    for stretch in stretches:
        a, b = (round(share * len(stretch)) for share in _HELD_OUT)
        if b > a and count_ticks(stretch[a:b], rate) >= length:
            train += [stretch[:a], stretch[b:]]
            valid.append(stretch[a:b])
        else:
            short.append(stretch)
    valid += short[1::6]
    train += [stretch for k, stretch in enumerate(short) if k % 6 != 1]
    if not valid:
        (only,) = train
        cut = int(np.searchsorted(only.times, only.times[-1] - length / rate, "right")) - 1
        if cut < 1 or count_ticks(only[:cut], rate) < length:
            cause = f"too short to train on one part and validate on another of {length} poses"
            raise DataError(only.name, f"{cause}; add files, or shorten the history or horizon")
        train, valid = [only[:cut]], [only[cut:]]
    return train, valid
