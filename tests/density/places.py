import numpy as np
from scipy import stats


def rounded(x, step):
    return step * np.round(x / step)


def directions(places):
    """From latitudes and longitudes in degrees."""
    lat, lon = np.radians(places).T
    return np.c_[np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]


def tracks(count, length, rng):
    """Places along bent lines, one after another. However few, they start as widely."""
    starts = [20, -50] + 8 * stats.zscore(rng.normal(size=(count, 1, 2)))
    moves = rng.normal(0, 0.3, (count, 1, 2)) + rng.normal(0, 0.05, (count, length, 2)).cumsum(1)
    return (starts + moves.cumsum(1)).reshape(-1, 2)
