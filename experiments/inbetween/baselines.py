"""Interpolation, and a ridge regression and an MLP that correct it from all the known frames."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from experiments.inbetween.windows import BEFORE, LENGTH, LONGEST, Batch, Clips, Poses, fixed
from experiments.ridge import fit_ridge
from manijax import nn
from manijax.geometry import so3

# The MLP's correction is a sum of this many sines over the gap, so one output serves every length.
_SINES = 12


def _share(mask: Bool[Array, "n frames"]) -> Float[Array, "n frames"]:
    """How far through the gap each frame is: 0 before it, and 1 after."""
    return jnp.clip((jnp.arange(LENGTH) - BEFORE + 1) / (mask.sum(1, keepdims=True) - BEFORE), 0, 1)


def _turn(a: Array, b: Array) -> Array:
    return so3.log(so3.compose(a.mT, b))


@jax.jit
def interpolation(batch: Batch) -> Poses:
    x = batch["x"]
    between = so3.interpolate(
        x[:, BEFORE - 1 : BEFORE], x[:, -1:], _share(batch["mask"])[..., None]
    )
    return jnp.where(batch["known"][..., None, None, None], x, between)


@jax.jit
def summary(batch: Batch) -> Float[Array, "n size"]:
    """The two key poses, the turn between them, the earlier steps, the hips' path, and the gap."""
    x = batch["x"]
    left = x[:, BEFORE - 1]
    right = x[:, -1]
    gap = batch["mask"].sum(1, keepdims=True) - BEFORE
    parts = [left, right, _turn(left, right), _turn(x[:, : BEFORE - 1], x[:, 1:BEFORE])]
    parts += [batch["features"][:, : BEFORE + 1], gap, jnp.log(gap)]
    return jnp.concatenate([part.reshape(len(x), -1) for part in parts], 1)


def _gap(batch: Batch) -> int:
    return int(batch["mask"][0].sum()) - BEFORE - 1


def ridges(clips: Clips, valid: Clips, gaps: Sequence[int]) -> Callable[[Batch], Poses]:
    """A regression for each length of gap."""

    def pairs(batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        inside = np.s_[:, BEFORE : BEFORE + _gap(batch)]
        turns = _turn(interpolation(batch)[inside], batch["x"][inside])
        return np.asarray(summary(batch)), np.asarray(turns).reshape(len(turns), -1)

    fits = {g: fit_ridge(*pairs(fixed(clips, g, 4)), *pairs(fixed(valid, g, 10))) for g in gaps}

    def predict(batch: Batch) -> Poses:
        x = interpolation(batch)
        turns = fits[_gap(batch)](np.asarray(summary(batch))).reshape(len(x), -1, x.shape[2], 3)
        turns = np.pad(turns, [(0, 0), (BEFORE, LONGEST + 1 - _gap(batch)), (0, 0), (0, 0)])
        return so3.compose(x, so3.exp(turns))

    return predict


class MLP(nnx.Module):
    """It is called as the transformers are."""

    def __init__(self, examples: Batch, widths: tuple[int, ...], rngs: nnx.Rngs) -> None:
        inputs = np.asarray(summary(examples))
        self.context = nnx.static(nn.Features(inputs.shape[1], *_units(inputs)))
        sizes = [inputs.shape[1], *widths]
        self.layers = nnx.List(nnx.Linear(a, b, rngs=rngs) for a, b in zip(sizes, sizes[1:]))
        outputs = _SINES * 3 * examples["x"].shape[2]
        self.output = nnx.Linear(sizes[-1], outputs, kernel_init=nnx.initializers.zeros, rngs=rngs)

    def __call__(self, x: Poses, key: PRNGKeyArray | None = None, **rest: Any) -> Poses:
        batch = {"x": x, **rest}
        h = self.context.tokens(summary(batch))[:, 0]
        for layer in self.layers:
            h = jax.nn.gelu(layer(h))
        orders = jnp.arange(1, _SINES + 1)
        sines = 0.1 * jnp.sin(jnp.pi * orders * _share(batch["mask"])[..., None]) / orders
        turns = sines @ self.output(h).reshape(len(x), _SINES, -1)
        return so3.compose(interpolation(batch), so3.exp(turns.reshape(x.shape[:-1])))


def _units(inputs: np.ndarray) -> tuple[tuple[float, ...], tuple[float, ...]]:
    # A hinge's other axes hold only rounding, which must not be magnified.
    return tuple(inputs.mean(0).tolist()), tuple(np.maximum(inputs.std(0), 1e-3).tolist())
