"""The derivatives of samples: implicit ones, and the error where there are none."""

import functools
from collections.abc import Callable
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.nn import log_sigmoid, logsumexp, sigmoid
from jaxtyping import Array, ArrayLike

from manijax._core.primitive import Rule
from manijax._core.sharding import broadcast
from manijax.geometry.protocols import Scalars


def _zeros(first: Array, *_: Array) -> Array:
    return jnp.zeros_like(first)


# ``increment(x)`` is ``x - stop_gradient(x)``, but 0 even where x is infinite, and at no cost.
increment = Rule(_zeros, lambda _, __, tangents: tangents[0])


def traced_floats(tree: Any) -> list[Array]:
    """The arrays of a pytree that may be differentiated, now or later."""
    traced = (a for a in jax.tree.leaves(tree) if isinstance(a, jax.core.Tracer))
    return [a for a in traced if jnp.issubdtype(a.dtype, jnp.floating)]


def held(tree: Any) -> Any:
    """``stop_gradient``, for a pytree with any leaves."""
    return jax.tree.map(lambda a: lax.stop_gradient(a) if traced_floats(a) else a, tree)


@functools.cache
def _refusal(message: str) -> Rule:
    # The error waits until the tangent is used, so a later `stop_gradient` still prevents it.
    def fail(*_: Any) -> NoReturn:
        raise TypeError(message)

    unknown: Rule = Rule(fail, lambda _, __, tangents: unknown(tangents[0]), transpose=fail)

    def tangent(x: Array, _: Any, tangents: list[Array]) -> Array:
        return unknown(broadcast(x, tangents[1].astype(x.dtype))[1])

    return Rule(lambda x, _: x, tangent)


@functools.partial(jax.jit, static_argnames="message")
def undifferentiable(x: Array, sources: list[Array], message: str) -> Array:
    """``x``, whose derivative in any of ``sources`` raises a ``TypeError``."""
    total = functools.reduce(jnp.add, map(jnp.sum, sources))
    return _refusal(message)(lax.stop_gradient(x), total)


def _half_line() -> tuple[np.ndarray, np.ndarray]:
    """Nodes from 0 to 40 that crowd toward 0, and the logs of their weights."""
    nodes, weights = np.polynomial.legendre.leggauss(48)
    angles = 2.2 * (nodes + 1)
    return np.sinh(angles), np.log(2.2 * weights * np.cosh(angles))


def implicit(log_density: Callable[..., Array], width: Callable[..., ArrayLike]) -> Any:
    """Implicit reparameterisation (Figurnov et al. 2018) of a law of one real number.

    The result is called on a sample and its parameters. It gives 0, with the derivatives that keep
    the sample at its quantile. ``log_density(u, *parameters)`` need not be normalised. It must have
    one peak, of about ``width(*parameters)``, and tails that fall exponentially or faster.
    """

    def tangent(shift: Scalars, given: list[Array], tangents: list[Array]) -> Scalars:
        start, *parameters = given
        u = start + shift
        unit = lax.stop_gradient(jnp.asarray(width(*parameters), u.dtype))
        steps, log_weights = (a.astype(u.dtype) for a in _half_line())
        nodes = u[..., None, None] + unit[..., None, None] * np.stack([-steps, steps])
        here = log_density(u, *parameters)[..., None, None]

        def log_masses(*parameters: Array) -> Array:
            """Below the sample and above it."""
            heights = log_density(nodes, *(a[..., None, None] for a in parameters))
            return logsumexp(heights - here + log_weights, -1)

        masses, slopes = jax.jvp(log_masses, parameters, tangents[1:])
        reach = unit * jnp.exp(masses.sum(-1) - logsumexp(masses, -1))
        return reach * (slopes[..., 1] - slopes[..., 0])

    rule = Rule(_zeros, tangent)

    def shift(u: Scalars, *parameters: ArrayLike) -> Scalars:
        alike = (jnp.asarray(a, u.dtype) for a in parameters)
        return rule(*broadcast(lax.stop_gradient(u), *alike))

    return shift


def _tilted_beta(u: Array, a: Array, rate: Array) -> Array:
    # Up to a constant, which is chosen so that nothing cancels near the peak.
    tilt = jnp.where(rate < 0, -sigmoid(-u), sigmoid(u))
    return a * (log_sigmoid(u) + log_sigmoid(-u)) - rate * tilt


# Called with (u, a, rate), for the log-odds u of a t with density Beta(a, a) × exp(-rate t).
tilted_beta_shift = implicit(_tilted_beta, lambda a, _: lax.rsqrt(a))
