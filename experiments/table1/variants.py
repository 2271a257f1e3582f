"""The paper's nine models and the library's default, and how each is trained and scored."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
from flax import nnx

from experiments.table1.systems import HORIZONS, MANIFOLDS, Splits, System
from manijax import nn, train
from manijax.geometry import Projector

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
# Each of these has a twin that ends in "_no_int", and constrains the output alone.
EVERY_BLOCK = ("projected", "exponential", "flow", "flow_unguided")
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
# The default model at a budget of its own, and then trained just as the paper's models are.
OUR_VARIANTS = (
    *(Variant(s, "default", HORIZONS[s]) for s in SYSTEMS),
    Variant("so3", "default", 2),
)
EQUAL_VARIANTS = tuple(Variant(s, "default_equal", HORIZONS[s]) for s in SYSTEMS)
# The other flow rows have our guide. These are Algorithm 2 as published.
UNGUIDED_MODELS = ("flow_unguided", "flow_unguided_no_int")
UNGUIDED_VARIANTS = tuple(Variant(s, m, HORIZONS[s]) for s in SYSTEMS for m in UNGUIDED_MODELS)


@dataclass(frozen=True)
class Settings:
    """The paper's Tables 2 and 3. It gives no ``sizes``, and batches of 32 to 128."""

    data_sets: int = 50
    sizes: tuple[int, int, int] = (4000, 800, 1200)
    depth: int = 4
    epochs: int = 500
    default_epochs: int = 300
    batch_size: int = 128
    velocity_epochs: int = 1000


PRESETS = {
    "smoke": Settings(1, (32, 16, 16), 1, 1, 2, velocity_epochs=1),
    "cpu": Settings(data_sets=3, velocity_epochs=200),
    "paper": Settings(),
}
_TABLE_3 = train.Config(
    learning_rate=3e-4, clip_norm=1.0, beta2=0.999, schedule="plateau", patience=30
)


def _constraint(variant: Variant, splits: Splits, number: int, learned: Any) -> Any:
    manifold = MANIFOLDS[variant.system]
    match variant.model.removesuffix("_no_int"):
        case "regular":
            return nn.Unconstrained(manifold.shape)
        case "projected":
            return nn.Projected(manifold)
        case "exponential":
            return nn.Exponential(manifold)
        case "flow" | "flow_unguided":
            return nn.Projected(learned)
        case "probabilistic_unknown":
            return nn.Anchors(splits.train[1][:ANCHORS, 0])
        case "probabilistic_known":
            return nn.Anchors(manifold.sample(jax.random.key(number), (ANCHORS,)), manifold)
    return nn.Exponential(manifold)


def run(
    variant: Variant,
    numbers: Sequence[int],
    splits: Sequence[Splits],
    settings: Settings,
    learned: Sequence[Projector | None],
) -> list[dict[str, Any]]:
    """Train one variant on these data sets, together. Each gets its scores and its loss curve."""
    began = time.process_time()
    own = variant.model == "default"
    config = replace(_TABLE_3, epochs=settings.epochs, batch_size=settings.batch_size)
    options: dict[str, Any] = {"depth": settings.depth, "relative": False}
    if own:
        config = train.Config(epochs=settings.default_epochs)
    elif variant.model != "default_equal":
        options |= {"heads": 8, "dropout": 0.1, "carry_hidden": False}
        options["every_block"] = variant.model in EVERY_BLOCK
    models = [
        nn.Transformer(_constraint(variant, split, k, one), rngs=nnx.Rngs(k), **options)
        for k, split, one in zip(numbers, splits, learned)
    ]
    loss = nn.anchor_loss if variant.model.startswith("probabilistic") else train.mse
    data, valid, _ = zip(*splits)
    # The paper's recipe never grows the training set.
    grow = None if own else False
    fitted = train.fit_many(models, loss, data, valid, config, valid_loss=train.mse, grow=grow)
    seconds = (time.process_time() - began) / len(numbers)
    steps = max(len(data[0][0]) // config.batch_size, 1)
    return [
        {
            "scores": _score(model, history, split)
            | {"steps": steps * len(history.valid_loss), "seconds": seconds},
            "curve": history.valid_loss,
        }
        for (model, history), split in zip(fitted, splits)
    ]


@jax.jit
def _predict(model: nn.Transformer, x: jax.Array) -> jax.Array:
    return model(x)


def _score(model: nn.Transformer, history: train.History, splits: Splits) -> dict[str, float]:
    x, y = splits.valid
    test = splits.test
    both = np.asarray(_predict(model, np.concatenate([x, test[0]])), np.float64)
    predicted = both[: len(x)]
    on_sphere = x.ndim == 3
    size = np.linalg.norm(predicted, axis=-1) if on_sphere else np.linalg.det(predicted)
    return {
        "mse": np.mean((predicted - y) ** 2),
        "norm" if on_sphere else "det": size.mean(),
        "off_by": np.abs(size - 1).mean(),
        "test_mse": np.mean((both[len(x) :] - test[1]) ** 2),
        "identity_mse": float(np.mean((x - y) ** 2)),
        "epochs": len(history.valid_loss),
    }
