"""Mixtures of logistic distributions: cut to an interval, or bent around a circle."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax.nn import log_sigmoid
from jaxtyping import Array, PRNGKeyArray

from manijax._core.arrays import expect
from manijax.density.conditionals.components import (
    FINEST,
    Components,
    check_components,
    drawn,
    homes,
    peaks,
)
from manijax.density.conditionals.protocol import Conditional, Options, Parameters
from manijax.geometry.protocols import Scalars
from manijax.geometry.torus import wrap


def log_logistic(z: Array) -> Array:
    return -jnp.abs(z) - 2 * jnp.log1p(jnp.exp(-jnp.abs(z)))


def _terms(height: Components, way: Array, scale: Components) -> tuple[Array, Array, Array]:
    z = way / scale[..., None, :]
    size = jnp.maximum(jnp.abs(z), 1e-3)
    return height[..., None, :] + log_logistic(z), jnp.log(jnp.tanh(size / 2) / size), way


def _between(low: Array, high: Array, u: Array) -> Array:
    """The quantile ``u`` of a standard logistic that is cut to an interval."""
    below = (1 - u) * jax.nn.sigmoid(low) + u * jax.nn.sigmoid(high)
    above = (1 - u) * jax.nn.sigmoid(-low) + u * jax.nn.sigmoid(-high)
    return jnp.log(below / above)


def _unpack(parameters: Parameters, components: int, stride: float) -> tuple[Components, ...]:
    """Log-weights, means and scales, for the interval [-1, 1]."""
    expect((3 * components,), parameters=parameters)
    logits, shift, log_scale = jnp.split(parameters, 3, -1)
    # The least scale is reached smoothly, and so is the most, 4.
    scale = FINEST + 4 * jax.nn.sigmoid(log_scale - jnp.log(4.0 * components))
    return jax.nn.log_softmax(logits), homes(shift) + stride * shift, scale


@dataclass(frozen=True)
class Logistics(Conditional):
    """The parameters are each component's logit, mean and log-scale. Zeros are nearly uniform.

    Attributes:
        stride: how far a unit of its parameter moves a mean. An optimiser's steps shake the means,
            which keeps components wide. A short stride lets them settle on fine, fixed detail.
    """

    components: int = 16
    stride: float = 1.0

    def __post_init__(self) -> None:
        check_components(self.components, self.stride)

    @property
    def size(self) -> int:
        return 3 * self.components

    def _read(self, parameters: Parameters, limit: Scalars) -> tuple[Components, ...]:
        """Log-weights, means, scales, and the limit."""
        log_weight, mean, scale = _unpack(parameters, self.components, self.stride)
        limit = jnp.maximum(limit, 1e-18)[..., None]
        # From farther out, the tail in the interval is the same, but its mass would cancel badly.
        return log_weight, jnp.clip(mean, -limit - 16 * scale, limit + 16 * scale), scale, limit

    def _heights(self, parameters: Parameters, limit: Scalars) -> tuple[Components, ...]:
        """The log of what multiplies each standard logistic density; means; scales."""
        log_weight, mean, scale, limit = self._read(parameters, limit)
        log_mass = log_sigmoid((limit - mean) / scale) + log_sigmoid((limit + mean) / scale)
        return log_weight - log_mass - jnp.log(-scale * jnp.expm1(-2 * limit / scale)), mean, scale

    def log_prob(self, parameters: Parameters, value: Scalars, limit: Scalars) -> Scalars:
        height, mean, scale = self._heights(parameters, limit)
        return jax.nn.logsumexp(height + log_logistic((value[..., None] - mean) / scale), -1)

    def sample(self, key: PRNGKeyArray, parameters: Parameters, limit: Scalars) -> Scalars:
        """A component, then the inverse of its distribution function."""
        log_weight, means, scales, limit = self._read(parameters, limit)
        which, u = jax.random.uniform(key, (2, *log_weight.shape[:-1], 1), log_weight.dtype, 1e-9)
        mean, scale = drawn(log_weight, which, means, scales)
        z = _between((-limit - mean) / scale, (limit - mean) / scale, u)
        # Just inside, so that rounding leaves the sample on its own sheet.
        inside = limit * (1 - 4 * jnp.finfo(z.dtype).eps)
        return jnp.clip(mean + scale * z, -inside, inside)[..., 0]

    def best(self, parameters: Parameters, limit: Scalars, count: int) -> Options:
        """The highest local maxima and their log-densities. Repeats score -inf."""
        height, mean, scale = self._heights(parameters, limit)
        inside = limit[..., None] * (1 - 1e-4)

        def terms(x: Components) -> tuple[Array, Array, Array]:
            return _terms(height, mean[..., None, :] - x[..., None], scale)

        return peaks(terms, mean, scale, lambda x: jnp.clip(x, -inside, inside), count)


@dataclass(frozen=True)
class CircularLogistics(Conditional):
    """`Logistics` for an angle. Each is cut opposite its own mean, so none has a seam at ±π."""

    components: int = 16
    stride: float = 1.0
    kind = "angle"

    def __post_init__(self) -> None:
        check_components(self.components, self.stride)

    @property
    def size(self) -> int:
        return 3 * self.components

    def _read(self, parameters: Parameters) -> tuple[Components, ...]:
        """Log-weights, means, scales, and the log of what multiplies each standard density."""
        log_weight, mean, scale = _unpack(parameters, self.components, self.stride)
        height = log_weight - jnp.log(jnp.pi * scale * jnp.tanh(0.5 / scale))
        return log_weight, jnp.pi * mean, jnp.pi * scale, height

    def log_prob(self, parameters: Parameters, value: Scalars, limit: Scalars) -> Scalars:
        _, mean, scale, height = self._read(parameters)
        return jax.nn.logsumexp(height + log_logistic(wrap(value[..., None] - mean) / scale), -1)

    def sample(self, key: PRNGKeyArray, parameters: Parameters, limit: Scalars) -> Scalars:
        log_weight, means, scales, _ = self._read(parameters)
        which, u = jax.random.uniform(key, (2, *log_weight.shape[:-1], 1), log_weight.dtype, 1e-9)
        mean, scale = drawn(log_weight, which, means, scales)
        return wrap(mean + scale * _between(-jnp.pi / scale, jnp.pi / scale, u))[..., 0]

    def best(self, parameters: Parameters, limit: Scalars, count: int) -> Options:
        _, mean, scale, height = self._read(parameters)

        def terms(x: Components) -> tuple[Array, Array, Array]:
            return _terms(height, wrap(mean[..., None, :] - x[..., None]), scale)

        return peaks(terms, mean, scale, wrap, count, lambda way: jnp.abs(wrap(way)))
