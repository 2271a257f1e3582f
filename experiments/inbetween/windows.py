"""Windows of motion capture with a gap in each, as batches for ``train.geodesic``."""

from dataclasses import dataclass
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from manijax import data
from manijax.geometry import so3

BEFORE = 10
SHORTEST = 5
LONGEST = 30
LENGTH = BEFORE + LONGEST + 1
# Test windows start this many frames apart.
EVERY = 20
# This skeleton's y is up in the world, and across the body at the hips.
_Y = np.array([0, 1, 0], np.float32)
_MIRRORED = 0.4
# Training clips are played faster or slower, by up to this logarithm.
_TEMPO = 0.1
Batch = dict[str, Array]
Poses = Float[Array, "n frames joints 3 3"]
Paths = Float[Array, "n frames 3"]


@dataclass(frozen=True)
class Clips:
    """Clips of one skeleton, end to end. Its fixed root is left out, so the hips come first."""

    skeleton: data.Motion
    names: list[str]
    lengths: Int[np.ndarray, " clips"]
    rotations: Float[Array, "frames joints 3 3"]
    hips: Float[Array, "frames 3"]

    @classmethod
    def read(cls, folder: Path, most: int | None = None) -> "Clips":
        paths = sorted(folder.glob("*.bvh"))
        if not paths:
            raise FileNotFoundError(f"{folder} has no BVH file")
        paths = paths[:: len(paths) // most] if most and most < len(paths) else paths
        motions = [data.read_bvh(path) for path in paths]
        for path, motion in zip(paths, motions):
            if motion.names != motions[0].names:
                raise ValueError(f"{path} has other joints than {paths[0]}")
        return cls(
            motions[0],
            [path.stem for path in paths],
            np.array([len(motion) for motion in motions]),
            jnp.asarray(np.concatenate([motion.rotations[:, 1:] for motion in motions])),
            jnp.asarray(np.concatenate([motion.positions[:, 1] for motion in motions])),
        )

    @property
    def joints(self) -> int:
        return self.rotations.shape[1]

    def starts(self, length: int, every: int = 1) -> Int[np.ndarray, " windows"]:
        """The first frames of the windows that fit in a clip."""
        firsts = np.cumsum(self.lengths) - self.lengths
        own = [a + np.arange(0, n - length + 1, every) for a, n in zip(firsts, self.lengths)]
        return np.concatenate(own)

    def owners(self, frames: Int[np.ndarray, " n"]) -> Int[np.ndarray, " n"]:
        """The clip of each frame."""
        return np.searchsorted(np.cumsum(self.lengths), frames, "right")


@jax.jit
def _gapped(x: Poses, hips: Paths, gaps: Int[Array, " n"], mirrored: Bool[Array, " n"]) -> Batch:
    """Each window is turned to face one way at its last frame before the gap.

    The features are the hips' height and velocity, which in the gap are those of a straight line,
    and whether the window is mirrored. Padding repeats the frame after the gap.
    """
    frame = jnp.arange(LENGTH)
    end = BEFORE + gaps[:, None]
    rows = jnp.arange(len(x))[:, None], jnp.minimum(frame, end)
    x = x[rows]
    across = so3.apply(x[:, BEFORE - 1 : BEFORE, 0], _Y)
    turn = so3.exp(jnp.arctan2(across[..., 2:], across[..., :1]) * _Y - jnp.pi * _Y)
    x = x.at[:, :, 0].set(so3.compose(turn, x[:, :, 0]))

    hips = hips[rows]
    left = hips[:, BEFORE - 1 : BEFORE]
    share = jnp.minimum((frame - BEFORE + 1) / (end - BEFORE + 1), 1)[..., None]
    hips = jnp.where(share > 0, left + share * (hips[:, -1:] - left), hips)
    steps = so3.apply(turn, jnp.diff(hips, axis=1))
    height = hips[..., 1:2]
    flags = jnp.broadcast_to(mirrored[:, None, None], height.shape)
    features = jnp.concatenate([height, jnp.hstack([steps[:, :1], steps]), flags], -1)
    known = (frame < BEFORE) | (frame == end)
    return {"x": x, "features": features, "mask": frame <= end, "known": known}


def fixed(clips: Clips, gap: int, every: int) -> Batch:
    """The windows that start every so many frames."""
    starts = clips.starts(BEFORE + gap + 1, every)
    rows = starts[:, None] + np.minimum(np.arange(LENGTH), BEFORE + gap)
    gaps = np.full(len(starts), gap)
    return _gapped(clips.rotations[rows], clips.hips[rows], gaps, np.zeros(len(starts), bool))


def mirror(skeleton: data.Motion, x: Poses, hips: Paths) -> tuple[Poses, Paths]:
    """Left for right, by the axes of each of this skeleton's joints that a mirror reverses."""
    names = skeleton.names[1:]
    other = {"_L": "_R", "_R": "_L"}
    partners = np.array([names.index(n[:-2] + other.get(n[-2:], n[-2:])) for n in names])
    above_hips = [[-1, -1, -1] if name[-2:] in other else [1, 1, -1] for name in names[1:]]
    signs = np.array([[-1, 1, 1], [1, -1, 1], *above_hips])
    both = signs[list(skeleton.parents[1:]), :, None] * signs[1:, None, :]
    return x[:, :, partners] * both, hips * signs[0]


def draw(clips: Clips, size: int, key: PRNGKeyArray) -> Batch:
    """Random windows, at a random tempo, and some mirrored. Long gaps are drawn the more often."""
    start_key, gap_key, tempo_key, mirror_key = jax.random.split(key, 4)
    starts = jax.random.choice(start_key, jnp.asarray(clips.starts(LENGTH)), (size, 1))
    lasts = jnp.asarray(np.repeat(np.cumsum(clips.lengths) - 1, clips.lengths))[starts]
    tempo = jnp.exp(jax.random.uniform(tempo_key, (size, 1), minval=-_TEMPO, maxval=_TEMPO))
    at = jnp.minimum(tempo, (lasts - starts) / (LENGTH - 1)) * jnp.arange(LENGTH)
    early = starts + at.astype(int)
    late = jnp.minimum(early + 1, lasts)
    share = (at % 1)[..., None]
    x = so3.interpolate(clips.rotations[early], clips.rotations[late], share)
    hips = clips.hips[early] + share * (clips.hips[late] - clips.hips[early])

    mirrored = jax.random.bernoulli(mirror_key, _MIRRORED, (size,))
    x, hips = map(jax.vmap(jnp.where), [mirrored] * 2, mirror(clips.skeleton, x, hips), (x, hips))
    lengths = jnp.arange(SHORTEST, LONGEST + 1)
    gaps = jax.random.choice(gap_key, lengths, (size,), p=lengths**2 / jnp.sum(lengths**2))
    return _gapped(x, hips, gaps, mirrored)
