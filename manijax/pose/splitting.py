"""The groups that images are held out in, to choose the best epoch and to calibrate."""

from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Bool, Int
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from manijax._core.errors import option
from manijax._core.text import naturally_sorted
from manijax.data import Photographs
from manijax.evaluation import consecutive_blocks, group_hold_out
from manijax.pose.pixels import standardised

Split = Literal["frame", "sequence"]
_SHARE = 0.25
_MOST_SCORED = 512
# A lone video is cut into this many runs of frames.
_RUNS = 16


class Held(NamedTuple):
    """Rows of one group are held out together. Of many held rows, only some are ``scored``."""

    groups: Int[np.ndarray, " n"]
    held: Bool[np.ndarray, " n"]
    scored: Int[np.ndarray, " some"]
    how: str


def _in_order(paths: np.ndarray) -> Int[np.ndarray, " n"]:
    """Each file's place by name, with 2 before 10, however a table lists them."""
    places = {name: k for k, name in enumerate(naturally_sorted(set(paths)))}
    return np.array([places[path] for path in paths])


def _originals(poses: np.ndarray, thumbnails: np.ndarray) -> Int[np.ndarray, " n"]:
    """For each picture, the first that it is a near-copy of: alike, and within a degree."""
    q = Rotation.from_matrix(poses).as_quat()
    tree = KDTree(np.concatenate([q, -q]))
    first = np.full(len(q), -1)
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
    sequences = np.unique(photographs.sequences, return_inverse=True)[1]
    frames = _in_order(photographs.paths)
    fewest = min(len(set(sequences[objects == k])) for k in set(objects))
    if split == "frame" or split is None and fewest < 4:
        # A burst of one view goes together, or it would pass for perfect prediction.
        first = np.unique(frames, return_index=True)[1]
        return _originals(photographs.poses[first], thumbnails[first])[frames], "frames at random"
    if fewest >= 4:
        return sequences, "whole sequences"
    runs = np.zeros(len(frames), int)
    for k in set(sequences):
        runs[sequences == k] = k * _RUNS + consecutive_blocks(frames[sequences == k], _RUNS)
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
    by_frame = how.startswith("frames")
    rng = np.random.default_rng(seed)
    count = objects.max() + 1
    most = max(_MOST_SCORED // count, 64)
    # One sequence says little of the next, however long it is.
    held = group_hold_out(groups, _SHARE, rng, strata=objects, most=most if by_frame else np.inf)
    scored = []
    for number in range(count):
        rows = np.flatnonzero(held & (objects == number))
        if not len(rows):
            name = photographs.objects[objects == number][0]
            which = f" of object {name}" if name else ""
            advice = "" if by_frame else f": try {option('split', 'frame')}"
            raise ValueError(f"too few different images{which} to hold some out{advice}")
        scored.append(np.sort(rng.permutation(rows)[:most]))
    return Held(groups, held, np.concatenate(scored), how)
