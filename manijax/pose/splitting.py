"""Which images to hold out from the network, to choose and calibrate on."""

import re
from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Bool, Int
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from manijax.data import Photographs
from manijax.pose.memory import standardised

Split = Literal["frame", "sequence"]
_SHARE, _MOST = 0.25, 512
# A lone video is cut into this many runs of frames.
_RUNS = 16


class Held(NamedTuple):
    """Rows of one group are held out together. Of many held rows, only some are ``scored``."""

    groups: Int[np.ndarray, " n"]
    held: Bool[np.ndarray, " n"]
    scored: Int[np.ndarray, " some"]
    how: str


def _numbered(words: np.ndarray) -> Int[np.ndarray, " n"]:
    """In the order that they first appear."""
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(word, len(numbers)) for word in words])


def _in_order(paths: np.ndarray) -> Int[np.ndarray, " n"]:
    """Each file's place by name, with 2 before 10, however a table lists them."""
    names = sorted(set(paths), key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), path))
    places = {name: k for k, name in enumerate(names)}
    return np.array([places[path] for path in paths])


def _originals(poses: np.ndarray, thumbnails: np.ndarray) -> Int[np.ndarray, " n"]:
    """For each picture, the first that it is a near-copy of: alike, and within a degree."""
    q = Rotation.from_matrix(poses).as_quat()
    tree, first = KDTree(np.concatenate([q, -q])), np.full(len(q), -1)
    for k in range(len(q)):
        if first[k] < 0:
            near = np.array(tree.query_ball_point(q[k], np.radians(0.5)), int) % len(q)
            near = near[first[near] < 0]
            if len(near) > 1:
                likeness = standardised(thumbnails[near]) @ standardised(thumbnails[k][None])[0]
                first[near[likeness > 0.98]] = k
            first[k] = k
    return first


def _groups(
    photographs: Photographs, objects: np.ndarray, thumbnails: np.ndarray, split: Split | None
) -> tuple[np.ndarray, str]:
    sequences, frames = _numbered(photographs.sequences), _in_order(photographs.paths)
    fewest = min(len(set(sequences[objects == k])) for k in set(objects))
    if split == "frame" or split is None and fewest < 4:
        # A burst of one view goes together, or it would pass for perfect prediction.
        first = np.unique(frames, return_index=True)[1]
        return _originals(photographs.poses[first], thumbnails[first])[frames], "frames at random"
    if fewest >= 4:
        return sequences, "whole sequences"
    runs = np.zeros(len(frames), int)
    for k in set(sequences):
        place = np.unique(frames[sequences == k], return_inverse=True)[1]
        runs[sequences == k] = k * _RUNS + place * _RUNS // (place.max() + 1)
    return runs, "runs of consecutive frames"


def hold_out(
    photographs: Photographs,
    objects: np.ndarray,
    thumbnails: np.ndarray,
    split: Split | None,
    seed: int,
) -> Held:
    """A quarter of each object's images, or as near as whole groups allow; of many, fewer."""
    if split not in (None, "frame", "sequence"):
        raise ValueError(f"split must be 'frame' or 'sequence', got {split!r}")
    groups, how = _groups(photographs, objects, thumbnails, split)
    rng, totals = np.random.default_rng(seed), np.bincount(objects)
    most = max(_MOST // len(totals), 64)
    counts = np.zeros((groups.max() + 1, len(totals)), int)
    np.add.at(counts, (groups, objects), 1)
    # One sequence says little of the next, however long it is.
    wanted = np.minimum(_SHARE * totals, most if how.startswith("frames") else np.inf)
    chosen, taken = np.zeros(len(counts), bool), np.zeros(len(totals), int)
    for group in rng.permutation(len(counts)):
        if counts[group, taken < wanted].any() and (2 * (taken + counts[group]) <= totals).all():
            chosen[group], taken = True, taken + counts[group]
    if not taken.all():
        name = photographs.objects[objects == taken.argmin()][0]
        cause = f"too few different images{f' of object {name}' if name else ''} to hold some out"
        raise ValueError(cause + ": try --split frame" * (not how.startswith("frames")))
    held = chosen[groups]
    each = (
        rng.permutation(np.flatnonzero(held & (objects == k)))[:most] for k in range(len(totals))
    )
    return Held(groups, held, np.concatenate([np.sort(rows) for rows in each]), how)
