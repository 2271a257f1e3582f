"""The paper's nine models and the library's default, and how each is trained and scored."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
from flax import nnx

from experiments.table1.systems import HORIZONS, MANIFOLDS, Splits, System, data_set
from manijax import nn, train
from manijax.projection.learning import learn_projections

MODELS = (
    "regular",
    "projected",
    "projected_no_int",
    "exponential",
    "exponential_no_int",
    "flow",
    "flow_no_int",
    "probabilistic_unknown",
    "probabilistic_known",
)
SYSTEMS: tuple[System, ...] = ("sphere", "so3")
ANCHORS = 100


@dataclass(frozen=True)
class Variant:
    system: System
    model: str
    horizon: float

    @property
    def name(self) -> str:
        short = "" if self.horizon == HORIZONS[self.system] else f"_t{self.horizon:g}"
        return f"{self.system}{short}_{self.model}"


PAPER_VARIANTS = tuple(Variant(s, m, HORIZONS[s]) for s in SYSTEMS for m in MODELS)
OUR_VARIANTS = (
    *(Variant(s, "default", HORIZONS[s]) for s in SYSTEMS),
    Variant("so3", "default", 2),
)


@dataclass(frozen=True)
class Settings:
    """The paper's Tables 2 and 3. ``sizes`` and ``flow_steps`` are ours, as it gives none.

    At t = 10 the target winds many times, and a run can lock on to a wrong count of turns. There
    the default model starts ``restarts`` times, and the validation loss picks one.
    """

    data_sets: int = 50
    sizes: tuple[int, int, int] = (4000, 800, 1200)
    depth: int = 4
    epochs: int = 500
    velocity_epochs: int = 1000
    flow_steps: int = 8
    default_epochs: int = 400
    restarts: int = 3


PRESETS = {
    "smoke": Settings(1, (32, 16, 16), 1, 1, 1, 1, 1, 2),
    "cpu": Settings(data_sets=3, epochs=100),
    "paper": Settings(),
}
_TABLE_3 = train.Config(learning_rate=3e-4, schedule="plateau", patience=30, progress=False)


@functools.cache
def _projections(system: System, numbers: tuple[int, ...], settings: Settings) -> list[Any]:
    """One for each data set, from its training points alone."""
    splits = [data_set(system, k, HORIZONS[system], settings.sizes) for k in numbers]
    # Start points cover the set. End points crowd at the sphere's sinks.
    samples = [split.train[0][:, 0] for split in splits]
    config = replace(_TABLE_3, epochs=settings.velocity_epochs, patience=100)
    fitted = learn_projections(samples, steps=settings.flow_steps, config=config)
    return [projection for projection, _ in fitted]


def _constraint(variant: Variant, splits: Splits, number: int, learned: Any) -> Any:
    manifold = MANIFOLDS[variant.system]
    match variant.model.removesuffix("_no_int"):
        case "regular":
            return nn.Unconstrained(manifold.shape)
        case "projected":
            return nn.Projected(manifold)
        case "exponential":
            return nn.Exponential(manifold)
        case "flow":
            return nn.Projected(learned)
        case "probabilistic_unknown":
            return nn.Anchors(splits.train[1][:ANCHORS, 0])
        case "probabilistic_known":
            return nn.Anchors(manifold.sample(jax.random.key(number), (ANCHORS,)), manifold)
    return nn.Exponential(manifold, dt=variant.horizon)


def run(variant: Variant, numbers: Sequence[int], settings: Settings) -> list[dict[str, float]]:
    """Train one variant on these data sets, together, and score it on each."""
    splits = [data_set(variant.system, k, variant.horizon, settings.sizes) for k in numbers]
    learned = [None] * len(numbers)
    if variant.model.startswith("flow"):
        learned = _projections(variant.system, tuple(numbers), settings)
    options: dict[str, Any] = {"depth": settings.depth}
    options["every_block"] = variant.model in ("projected", "exponential", "flow")
    if variant.model == "default":
        config = train.Config(epochs=settings.default_epochs, progress=False)
    else:
        config = replace(_TABLE_3, epochs=settings.epochs)
        options |= {"heads": 8, "dropout": 0.1, "carry_hidden": False}
    constraints = [_constraint(variant, *given) for given in zip(splits, numbers, learned)]
    loss = nn.anchor_loss if variant.model.startswith("probabilistic") else train.mse
    data, valid, _ = zip(*splits)
    attempts = []
    for attempt in range(settings.restarts if variant.name == "so3_default" else 1):
        seeds = (nnx.Rngs(k + 1000 * attempt) for k in numbers)
        models = [nn.Transformer(c, rngs=rngs, **options) for c, rngs in zip(constraints, seeds)]
        attempts.append(train.fit_many(models, loss, data, valid, config, valid_loss=train.mse))
    fitted = [min(runs, key=lambda run: min(run[1].valid_loss)) for runs in zip(*attempts)]
    return [_score(model, history, split) for (model, history), split in zip(fitted, splits)]


@jax.jit
def _predict(model: nn.Transformer, x: jax.Array) -> jax.Array:
    return model(x)


def _score(model: nn.Transformer, history: train.History, splits: Splits) -> dict[str, float]:
    (x, y), test = splits.valid, splits.test
    both = np.asarray(_predict(model, np.concatenate([x, test[0]])), np.float64)
    predicted, on_sphere = both[: len(x)], x.ndim == 3
    size = np.linalg.norm(predicted, axis=-1) if on_sphere else np.linalg.det(predicted)
    return {
        "mse": np.mean((predicted - y) ** 2),
        "norm" if on_sphere else "det": size.mean(),
        "off_by": np.abs(size - 1).mean(),
        "test_mse": np.mean((both[len(x) :] - test[1]) ** 2),
        "identity_mse": float(np.mean((x - y) ** 2)),
        "epochs": len(history.valid_loss),
    }
