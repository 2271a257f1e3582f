"""A small network for each fold, which forecasts twice: afresh, and by correcting the ridge.

Afresh, it is free of the ridge's faults, which is best far ahead. As a correction, it keeps the
ridge's precision, which is best close by.
"""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, PRNGKeyArray

from manijax.forecast.compiled import over_rows
from manijax.forecast.relative_poses import RelativePoses, block_norms, by_axis, flat
from manijax.forecast.ridge import WorldAxes
from manijax.forecast.windows import Window

_WIDTH = 128
_DEPTH = 3
# Half the range of the uniform noise on its standardised inputs, in training.
_NOISE = 0.4
Heads = Float[Any, "windows folds 2 knots 6"]


class FoldMLP(nnx.Module):
    """One residual MLP for each fold. All read the same inputs."""

    def __init__(
        self, folds: int, inputs: int, outputs: int, *, width: int, depth: int, rngs: nnx.Rngs
    ) -> None:
        self.folds = folds
        self.inputs = inputs
        self.outputs = outputs
        self.width = width
        self.depth = depth
        sizes = [inputs, *[width] * depth, outputs]
        self.layers = nnx.List(
            nnx.Einsum(
                "fwi,fio->fwo",
                (folds, size_in, size_out),
                (folds, size_out),
                kernel_init=nnx.initializers.zeros,
                rngs=rngs,
            )
            for size_in, size_out in zip(sizes, sizes[1:])
        )

    def __call__(self, x: Float[Array, "windows inputs"]) -> Float[Array, "windows folds outputs"]:
        first, *middle, last = self.layers
        hidden = nnx.silu(first(jnp.broadcast_to(x, (self.folds, *x.shape))))
        for layer in middle:
            hidden += nnx.silu(layer(hidden))
        return last(hidden).swapaxes(0, 1)


def _initialised(folds: int, inputs: int, outputs: int, seed: int) -> FoldMLP:
    """With LeCun's normal weights, drawn in NumPy since JAX's draws take seconds to compile.

    The last layer is zero, so that the first forecasts are persistence and the ridge's.
    """
    mlp = nnx.eval_shape(
        lambda: FoldMLP(folds, inputs, outputs, width=_WIDTH, depth=_DEPTH, rngs=nnx.Rngs(0))
    )
    rng = np.random.default_rng(seed)
    for layer in mlp.layers:
        deviation = 0 if layer is mlp.layers[-1] else layer.kernel_shape[1] ** -0.5
        layer.kernel = nnx.Param(rng.normal(0, deviation, layer.kernel_shape).astype(np.float32))
        layer.bias = nnx.Param(np.zeros(layer.bias_shape, np.float32))
    return mlp


def _features(usual_speeds: Float[Any, " 2"], window: Window) -> tuple[Array, Array]:
    """With velocities in units of the window's own pace; and that pace, against the usual one."""
    speeds = window.speeds() / usual_speeds
    pace = speeds + 0.2
    velocity = window.velocity / by_axis(usual_speeds * pace)[:, None]
    change = velocity[:, :-1] - velocity[:, 1:]
    parts = velocity, change, window.signals, jnp.log(speeds + 0.05), window.orientation
    return jnp.concatenate([flat(part) for part in parts], -1), pace


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Network:
    """The MLPs, with the units of their inputs and outputs.

    Attributes:
        usual_speeds: the mean linear and angular speed.
        mean, gain: what standardises the features.
        unit: the usual size of what each head is to predict, by block.
    """

    mlp: FoldMLP
    usual_speeds: Float[Any, " 2"]
    mean: Float[Any, " features"]
    gain: Float[Any, " features"]
    unit: Float[Any, "2 knots 2"]
    axes: WorldAxes

    @staticmethod
    def untrained(
        window: Window,
        targets: RelativePoses,
        ridge_errors: Float[np.ndarray, "windows folds knots 6"],
        seed: int,
    ) -> "Network":
        usual_speeds = window.speeds().mean(0) + np.float32(1e-12)
        features, _ = over_rows(_features, window, given=(usual_speeds,))
        mean = features.mean(0, float)
        variance = features.var(0, float)
        # The three axes of a vector share a unit, so that a quiet axis stays quiet.
        velocities = 6 * (2 * window.velocity.shape[1] - 1)
        for vectors in (slice(velocities), slice(-9, None)):
            variance[vectors] = variance[vectors].reshape(-1, 3).mean(1).repeat(3)
        deviation = np.sqrt(variance)
        # What hardly varies is rounding, or a constant.
        varies = deviation > 1e-4 * np.abs(mean) + 1e-20
        gain = np.divide(1, deviation, out=np.zeros_like(deviation), where=varies)
        unit = np.stack([block_norms(targets).mean(0), block_norms(ridge_errors).mean((0, 1))])
        mlp = _initialised(ridge_errors.shape[1], len(gain) + 6, 3 * unit.size, seed)
        arrays = usual_speeds, mean, gain, unit, np.zeros(3)
        return Network(mlp, *(array.astype(np.float32) for array in arrays))

    def in_units(
        self,
        window: Window,
        augmentation: Float[Any, "windows 3"],
        axes: Float[Any, "windows 3"],
        key: PRNGKeyArray | None = None,
    ) -> tuple[Heads, Float[Array, "windows 1 2 knots 6"]]:
        """The forecasts in units of the second result. With a ``key``, the features are noisy.

        It is told each window's ``augmentation``, so a symmetry that the data lacks does no harm.
        """
        features, pace = _features(self.usual_speeds, window)
        x = jnp.arcsinh((features - self.mean) * self.gain)
        if key is not None:
            x += jax.random.uniform(key, x.shape, x.dtype, -_NOISE, _NOISE)
        orientation = x[:, -9:] * axes.repeat(3, -1)
        heads = self.mlp(jnp.concatenate([x[:, :-9], orientation, axes, augmentation], -1))
        unit = by_axis(pace[:, None, None, None] * self.unit)
        return heads.reshape(*heads.shape[:2], *unit.shape[2:]), unit

    def __call__(self, window: Window) -> Heads:
        """Each fold's forecast, and its correction to the same fold's ridge."""
        plain = jnp.zeros_like(window.velocity[:, 0, :3])
        heads, unit = self.in_units(window, plain, plain + self.axes)
        return heads * unit
