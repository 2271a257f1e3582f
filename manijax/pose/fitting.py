"""From photographs to a calibrated model: check, split, fine-tune, remember, calibrate."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, PRNGKeyArray
from scipy.spatial.transform import Rotation

from manijax import nn, train
from manijax._core.arrays import at_least
from manijax._core.progress import doing
from manijax.data import Photographs
from manijax.pose import conventions, symmetries
from manijax.pose.augment import augment
from manijax.pose.calibration import calibrate
from manijax.pose.conventions import Convention
from manijax.pose.evaluation import held_out
from manijax.pose.memory import Memory
from manijax.pose.methods import CHUNK, METHODS, chunks, guess, joined, look, small
from manijax.pose.model import BLOCK, Estimator, framing_of
from manijax.pose.network import PoseNetwork
from manijax.pose.splitting import Held, Split, hold_out
from manijax.pose.symmetries import ObjectSymmetry

_FEWEST, _BATCH, _EPOCH = 12, 16, 150
# Crops that take no more bytes than this are kept in memory.
_KEPT = 2**26
# The most rows of one object's memory, and of all together.
_ROWS, _ALL_ROWS = 2560, 8192


@dataclass(frozen=True)
class _Rows:
    """Some rows of an array that stays on disk."""

    source: Any
    rows: np.ndarray
    dtype = np.dtype(np.uint8)

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.rows), *self.source.shape[1:])

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        return self.source[self.rows[rows]]


@doing("reading the images")
def _read_all(photographs: Photographs, size: int) -> tuple[Any, np.ndarray]:
    """The crops and their thumbnails. All are read, so a damaged one is named before training."""
    crops, kept, thumbnails = photographs.crops(size), [], []
    for start in range(0, len(crops), BLOCK):
        images = crops[start : start + BLOCK]
        thumbnails.append(small(images, 8))
        if math.prod(crops.shape) <= _KEPT:
            kept.append(images)
    return np.concatenate(kept) if kept else crops, np.concatenate(thumbnails)


def _loss(symmetry: ObjectSymmetry, roll: float) -> Callable[..., Array]:
    def loss(network: PoseNetwork, batch: Any, key: PRNGKeyArray | None) -> Array:
        images, objects, poses = batch
        images = images.astype(jnp.float32) / 255
        if key is not None:
            images, poses = augment(key, images, poses, roll)
        peaks = network(images, objects, jax.tree.map(jnp.asarray, symmetry)[objects])[0]
        if key is None:
            # Calibration will mend overconfidence, so that must not decide the best epoch.
            peaks = replace(peaks, scales=jnp.hypot(peaks.scales, 0.05), floor=peaks.floor + 0.01)
        return -peaks.log_prob(poses).mean()

    return loss


def _remember(
    network: PoseNetwork, symmetry: ObjectSymmetry, number: int, known: Any, roll: float, most: int
) -> Memory:
    """The images, then up to four rolled copies of each, as far as ``most`` rows allow."""
    (images, poses), objects, parts = known, np.full(CHUNK, number), []
    copies, which = np.divmod(np.arange(min(len(poses) * (5 if roll else 1), most)), len(poses))
    angles = roll / 2 * ((copies + 1) // 2) * (-1) ** (copies + which)
    views = np.stack([angles, 0 * angles], 1).astype(np.float32)
    for rows, _ in chunks(len(which)):
        seen = look(network, images[which[rows]], objects, symmetry[objects], views[rows])
        parts.append(seen[1])
    turns = Rotation.from_rotvec(angles[:, None] * [0, 0, 1]).as_matrix()
    return Memory.of(small(images), turns @ poses[which], joined(parts, len(which)))


@doing("fitting the simple methods")
def _validate(
    network: PoseNetwork,
    symmetry: ObjectSymmetry,
    views: np.ndarray,
    roll: float,
    data: Any,
    split: Held,
) -> tuple[tuple[Memory, ...], Any]:
    """Each object's memory, and the guesses for the held-out images.

    A memory holds those too. Each is guessed without its own group, so none is wasted.
    """
    (images, objects, poses), memories, guesses = data, [], []
    most = min(_ROWS, max(_ALL_ROWS // network.objects, 256))
    for k in range(network.objects):
        rows = np.sort(np.random.default_rng(0).permutation(np.flatnonzero(objects == k))[:most])
        memories.append(_remember(network, symmetry, k, (images[rows], poses[rows]), roll, most))
        scored = split.scored[objects[split.scored] == k]
        forget = [np.flatnonzero(split.groups[rows] == group) for group in split.groups[scored]]
        guesses.append(guess(network, memories[k], symmetry, views, k, images[scored], forget))
    return tuple(memories), joined(guesses, len(split.scored))


def _checked(photographs: Photographs, size: int, roll_deg: float) -> tuple[str, ...]:
    """The objects' names."""
    at_least(16, size=size)
    if not 0 <= roll_deg <= 180:
        raise ValueError(f"--roll must be from 0 to 180 degrees, got {roll_deg}")
    r = np.where(np.isfinite(photographs.poses).all((1, 2), keepdims=True), photographs.poses, 0)
    off = np.maximum(np.abs(r.mT @ r - np.eye(3)).max((1, 2)), np.abs(np.linalg.det(r) - 1))
    if (bad := off >= 0.02).any():
        raise ValueError(
            f"{photographs.names[bad.argmax()]} has no pose, or one that is no rotation"
        )
    names = sorted(set(photographs.objects), key=lambda name: (len(name), name))
    for name in names or [""]:
        if (count := np.sum(photographs.objects == name)) < _FEWEST:
            which = f" of object {name}: choose the others with --objects" * (len(names) > 1)
            raise ValueError(f"a fit needs {_FEWEST} images or more, and there are {count}{which}")
    return tuple(names)


def fit(
    photographs: Photographs,
    *,
    backbone: str | PathLike[str] | nn.ResNet | nn.Dinov2 = "resnet18",
    symmetry: str | None = None,
    size: int = 64,
    steps: int | None = None,
    split: Split | None = None,
    roll_deg: float = 24.0,
    convention: Convention | None = None,
    seed: int = 0,
    checkpoint: str | PathLike[str] | None = None,
) -> tuple[Estimator, train.History]:
    """Fine-tune a network, fit the simple methods, and mix and calibrate them on held-out images.

    Args:
        backbone: a name or a folder for `nn.pretrained`, or such an encoder.
        symmetry: of every object, in place of what the files state: a name of `symmetry.group`;
            ``"x"``, ``"y"``, ``"z"`` or ``"0,1,1"`` for any turn about that axis; ``"Dinf"`` for a
            cylinder along z; a group about another axis, as ``"C2:y"``; or ``"none"``.
        size: the side of a crop in pixels.
        steps: of 16 images each. By default 1,500 for a few hundred images, and more for more.
        split: hold out single ``"frame"``s, or whole ``"sequence"``s. By default, sequences if each
            object is in four or more. A lone sequence is cut into runs of frames.
        roll_deg: how far images are turned in training, either way.
        convention: what the poses mean. The default is ``"opencv"``, unless the images deny it.
        checkpoint: a folder to keep the training's state in. The same call then resumes from it.
    """
    names, roll = _checked(photographs, size, roll_deg), math.radians(roll_deg)
    n, numbers = len(photographs), {name: k for k, name in enumerate(names)}
    steps = min(10 * n, max(1500, 3 * n), 4000 * len(names)) if steps is None else steps
    at_least(1, steps=steps)
    objects = np.array([numbers[name] for name in photographs.objects])
    stated = [photographs.symmetries.get(name, symmetries.NONE) for name in names]
    stated = stated if symmetry is None else [symmetries.parse(symmetry)] * len(names)
    alike = ObjectSymmetry.of(stated)
    poses = conventions.along_rays(photographs, convention or "opencv")
    if convention and (fixed := conventions.others(photographs, convention)):
        message = "the files' format has %s poses, and they are read as %s, as --convention says"
        logging.getLogger("manijax").warning(message, fixed, convention)
    is_built = isinstance(backbone, nn.ResNet | nn.Dinov2)
    encoder: Any = backbone if is_built else nn.pretrained(backbone)  # type: ignore[arg-type]

    images, thumbnails = _read_all(photographs, size)
    if convention is None and roll:
        some = np.flatnonzero(objects == np.bincount(objects).argmax())[:512]
        conventions.check(small(images[some]), photographs[some], alike[objects[some[0]]])
    held = hold_out(photographs, objects, thumbnails, split, seed)
    if (fewest := np.bincount(objects[held.scored]).min()) < 20:
        logging.getLogger("manijax").warning(
            "only %d images of an object are held out, so its radii are rough", fewest
        )

    epochs = min(max(steps // _EPOCH, 1), 200)
    config = train.Config(
        epochs=epochs,
        steps_per_epoch=steps // epochs,
        batch_size=_BATCH,
        learning_rate=1e-3 if isinstance(encoder, nn.ResNet) else 1e-4,
        weight_decay=0.05,
        seed=seed,
    )
    rows, truth = np.flatnonzero(~held.held), (objects[held.scored], poses[held.scored])

    # One program draws the first weights, where each layer would compile several.
    @jax.jit
    def untrained(encoder: nn.ResNet | nn.Dinov2) -> PoseNetwork:
        return PoseNetwork(encoder, size, len(names), rngs=nnx.Rngs(seed))

    network, history = train.fit(
        untrained(encoder),
        _loss(alike, roll),
        (_Rows(images, rows), objects[rows], poses[rows]),
        (images[held.scored], *truth),
        config,
        trainable=lambda path, _: path[0] == "head" or encoder.is_late(path[1:]),
        checkpoint=checkpoint,
        identity=(thumbnails, poses, held.held, jax.tree.leaves((alike, encoder)), str(roll)),
    )

    views = np.array([[0, 0], [min(roll, 0.15), 1.5 / size]], np.float32)
    memories, guesses = _validate(network, alike, views, roll, (images, objects, poses), held)
    calibration = calibrate(guesses, *truth, len(names))
    about = {
        "backbone": type(backbone).__name__ if is_built else str(backbone),
        "images": f"{n:,} at {size} pixels, {held.held.sum():,} of them held out as {held.how}",
        "steps": len(history.train_loss) * (steps // epochs),
        "symmetry": {name or "object": symmetries.describe(s) for name, s in zip(names, stated)},
        "weights": {m: round(w, 3) for m, w in zip(METHODS, calibration.weights.tolist())},
        "held_out": held_out(calibration, guesses, *truth),
    }
    parts = network, memories, alike, calibration, views
    return Estimator(*parts, names, convention or "opencv", framing_of(photographs), about), history
