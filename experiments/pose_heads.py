"""Which head suits `manijax pose fit`: the mixture, or a `DensityModel`.

    python -m experiments.pose_heads --preset cpu --data DIR --out out/pose_heads

Both heads read one ResNet-18, and train it together on the same augmented batches. They are scored
on the images that `pose fit` holds out, of LINEMOD's cat and of LM-O's six objects with no
symmetry. No test image is read. ``cpu`` takes about 5 minutes of one core.
"""

import math
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, PRNGKeyArray

from experiments.report import UNITS, Preset, Seed, command_line, report
from manijax import metrics, nn, train
from manijax._core.batches import in_batches
from manijax.data import Photographs, read_photographs
from manijax.density import Density
from manijax.geometry import SO3
from manijax.pose import conventions, pixels
from manijax.pose.augment import augment
from manijax.pose.network import PoseNetwork, encode
from manijax.pose.splitting import hold_out

PRESETS = {"smoke": (16, 1, 2), "cpu": (64, 3, 150), "paper": (64, 20, 150)}


class BothHeads(nnx.Module):
    """`PoseNetwork`, and a `DensityModel` with a bottleneck of its own."""

    def __init__(self, encoder: Any, size: int, objects: int, rngs: nnx.Rngs) -> None:
        self.network = PoseNetwork(encoder, size, objects, rngs=rngs)
        self.bottleneck = nnx.clone(self.network.bottleneck)
        self.head = nn.DensityModel(SO3(), self.network.head.context, rngs=rngs)

    def features(self, images: Array, objects: Array) -> dict[str, tuple[Any, Array]]:
        """Each head, and what it reads."""
        x, _ = encode(self.network.encoder, images)

        def own(layer: nnx.Linear) -> Array:
            return layer(x).reshape(len(x), self.network.objects, -1)[jnp.arange(len(x)), objects]

        return {
            "mixture": (self.network.head, own(self.network.bottleneck)),
            "density_model": (self.head, own(self.bottleneck)),
        }


def loss(model: BothHeads, batch: Any, key: PRNGKeyArray | None) -> Array:
    images, objects, poses = batch
    images = images.astype(jnp.float32) / 255
    if key is not None:
        images, poses = augment(key, images, poses, math.radians(24))
    each = model.features(images, objects).values()
    return jnp.stack([head.loss((x, poses)) for head, x in each]).sum()


@jax.jit
def scored(model: BothHeads, images: Array, objects: Array, poses: Array) -> dict[str, Any]:
    def scores(density: Density) -> tuple[Array, Array]:
        # With 1% of uniform, as calibration would add.
        score = jnp.logaddexp(density.log_prob(poses) + math.log(0.99), math.log(0.01 / np.pi**2))
        return score, metrics.error_deg(density.mode(), poses)

    each = model.features(images.astype(jnp.float32) / 255, objects)
    return {name: scores(head(x)) for name, (head, x) in each.items()}


def compare(photographs: Photographs, preset: Preset, backbone: str, seed: int) -> dict[str, float]:
    size, epochs, steps = PRESETS[preset]
    images = photographs.crops(size)[:]
    names, objects = np.unique(photographs.objects, return_inverse=True)
    held = hold_out(photographs, objects, pixels.shrunk(images, 8), None, seed).held
    examples = images, objects, conventions.along_rays(photographs, "opencv")
    known, validation = ([array[rows] for array in examples] for rows in (~held, held))
    encoder = nn.pretrained(backbone)
    start = jax.jit(lambda encoder: BothHeads(encoder, size, len(names), nnx.Rngs(seed)))(encoder)
    config = train.Config(
        epochs=epochs,
        steps_per_epoch=steps,
        batch_size=pixels.BATCH,
        learning_rate=1e-3,
        weight_decay=0.05,
        seed=seed,
    )
    model, _ = train.fit(
        start,
        loss,
        tuple(known),
        None,
        config,
        trainable=lambda path, _: path[1] != "encoder" or encoder.is_late(path[2:]),
    )
    results = {}
    each = in_batches(lambda *batch: scored(model, *batch), *validation, size=pixels.BATCH)
    for name, (scores, errors) in each.items():
        results[f"{name}/log_likelihood"] = float(np.mean(scores))
        results[f"{name}/median_deg"] = float(np.median(errors))
    return results


def main(
    data: Path, out: Path, preset: Preset = "cpu", backbone: str = "resnet18", seed: Seed = 0
) -> None:
    cat = data / "linemod/cat"
    plain = "1", "5", "6", "8", "9", "12"
    sets = {
        "linemod": read_photographs(cat, cat / "train.csv"),
        "lmo": read_photographs(data / "lmo", frames=slice(150), objects=plain),
    }
    results: dict[str, float] = {}
    for name, photographs in sets.items():
        found = compare(photographs, preset, backbone, seed)
        results |= {f"{name}_{key}": value for key, value in found.items()}
    report(out, {"preset": preset, "seed": seed}, results, note=UNITS)


if __name__ == "__main__":
    command_line(main, __doc__)
