"""How much of its training photographs a saved pose model gives away.

    python -m experiments.leakage --preset cpu --data DIR --out out/leakage

The one who tries has the model, the true pose of each training photograph, and other photographs of
the same scene. On those they train a ridge decoder from features to pixels. They then give it the
features that the model's weights suggest for each pose. ``cpu`` fits the cat for 150 steps, and
takes about 2 minutes of one core. ``--model`` takes a model of all the training frames instead.
"""

from pathlib import Path
from typing import Any

import numpy as np
import tyro
from jaxtyping import Float
from matplotlib.figure import Figure

import manijax
from experiments.report import Preset, Seed, report
from manijax import pose
from manijax._core.batches import in_batches
from manijax.data import Photographs, read_photographs
from manijax.geometry.symmetry import Symmetry
from manijax.pose.network import look
from manijax.pose.pixels import BATCH
from manijax.pose.regression import Regression, random_features

Rows = Float[np.ndarray, "n _"]
PRESETS: dict[str, dict[str, Any]] = {
    "smoke": {"size": 16, "steps": 2},
    "cpu": {"steps": 150},
    "paper": {},
}


def guessed_features(regression: Regression, poses: np.ndarray, symmetry: Symmetry) -> Rows:
    """The shortest features to which the regression's linear term gives each pose."""
    codes = regression.embedding.encode(np.float32(poses), symmetry)
    return np.column_stack([codes, np.ones(len(poses))]) @ np.linalg.pinv(regression.weights[0])


def _features(model: pose.Estimator, images: np.ndarray) -> Rows:
    def of_batch(batch: np.ndarray) -> Any:
        depths = look(model.network, batch, 0, np.zeros((BATCH, 2), np.float32))[1]
        return random_features(depths, model.regressions[0].means, None)

    return in_batches(of_batch, images, size=BATCH)


def _unit(rows: Rows) -> Rows:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-9)


def rebuilt(model: pose.Estimator, others: Photographs, wanted: Photographs) -> dict[str, Rows]:
    """The pixels of ``wanted``, and each way's guess at them by a decoder trained on ``others``."""
    known = others.crops(model.network.size)[:]
    true = wanted.crops(model.network.size)[:]
    pixels = known.reshape(len(known), -1).astype(float)

    def decoded(kernel: Rows, across: Rows) -> Rows:
        centred = pixels - pixels.mean(0)
        return pixels.mean(0) + across @ np.linalg.solve(kernel + 0.1 * np.eye(len(known)), centred)

    def near(poses: np.ndarray) -> Rows:
        return np.exp(5 * (poses.reshape(-1, 9) @ others.poses.reshape(-1, 9).T - 3))

    features = _unit(_features(model, known))
    kernel = features @ features.T
    guessed = guessed_features(model.regressions[0], wanted.poses, model.symmetries[0])
    return {
        "photograph": true.reshape(len(true), -1).astype(float),
        "mean_image": np.tile(pixels.mean(0), (len(true), 1)),
        "pose_alone": decoded(near(others.poses), near(wanted.poses)),
        "model": decoded(kernel, _unit(guessed) @ features.T),
        # What a model that kept each image's features would give away.
        "own_features": decoded(kernel, _unit(_features(model, true)) @ features.T),
    }


def scores(guesses: dict[str, Rows]) -> dict[str, float]:
    """The error in grey levels; and the correlation with the truth, each less the mean image."""
    true = guesses["photograph"]
    mean = guesses["mean_image"]
    found = {}
    for name, guess in list(guesses.items())[1:]:
        found[f"{name}/rms"] = float(np.sqrt(np.mean(np.square(guess - true))))
        products = _unit(guess - mean) * _unit(true - mean)
        found[f"{name}/correlation"] = float(products.sum(1).mean())
    return found


def figure(guesses: dict[str, Rows], size: int) -> Figure:
    result = Figure((9, 5.2), 100, layout="constrained")
    for axes, (name, rows) in zip(result.subplots(len(guesses)), guesses.items()):
        shown = rows[np.linspace(0, len(rows) - 1, 8).astype(int)].reshape(-1, size, size, 3)
        axes.imshow(np.concatenate(shown, 1).clip(0, 255).astype(np.uint8))
        axes.set(xticks=[], yticks=[], ylabel=name.replace("_", "\n"))
    return result


def main(
    data: Path,
    out: Path,
    preset: Preset = "cpu",
    name: str = "cat",
    model: Path | None = None,
    images: int | None = None,
    seed: Seed = 0,
) -> None:
    folder = data / "linemod" / name
    known = read_photographs(folder, folder / "train.csv")
    others = read_photographs(folder, folder / "test.csv")
    if images:
        known = known[np.random.default_rng(seed).permutation(len(known))[:images]]
    fitted = manijax.load(model) if model else pose.fit(known, seed=seed, **PRESETS[preset])[0]
    # Photographs that neither has seen show what is known of the scene, and not of one image.
    each = {"unseen": others[1::2], "training": known}
    results: dict[str, float] = {}
    for kind, wanted in each.items():
        guesses = rebuilt(fitted, others[::2], wanted)
        results |= {f"{kind}_{key}": value for key, value in scores(guesses).items()}
    out.mkdir(parents=True, exist_ok=True)
    figure(guesses, fitted.network.size).savefig(out / "leakage.png")
    report(out, {"preset": preset, "name": name, "seed": seed, "model": fitted.about}, results)


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
