"""The optimiser that a `Config` describes, its schedules, and a step of any optimiser."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PyTree

from manijax.train.config import Config


def adamw(config: Config) -> optax.GradientTransformation:
    """At a rate of 1, for `rate` to scale."""
    inner = optax.adamw(1.0, b2=config.beta2, weight_decay=config.weight_decay)
    # On one flat vector, the update is a few loops and not a few for each array.
    return optax.flatten(optax.chain(optax.clip_by_global_norm(config.clip_norm), inner))


def plateau(config: Config) -> optax.GradientTransformationExtraArgs:
    """To be updated once an epoch, with the `level` of its loss."""
    # Optax cuts one epoch before PyTorch does, and refuses a factor of 1.
    factor = min(config.plateau_factor, 1 - 1e-15)
    patience = config.plateau_patience + 1
    return optax.contrib.reduce_on_plateau(factor, patience, rtol=0, atol=1e-4)


def level(loss: Array) -> Array:
    """A signed logarithm. A gain in it is relative to the loss's size, whatever the loss's sign."""
    return jnp.arcsinh(1e15 * loss)


def rate(config: Config, done: Float[Array, " steps"], cut: Array) -> Float[Array, " steps"]:
    """The learning rate once a share ``done`` of the run is over, or after a plateau's ``cut``."""
    if config.schedule == "plateau":
        return jnp.full_like(done, config.learning_rate * cut)
    rise = optax.linear_schedule(0, config.learning_rate, 3)
    fall = optax.cosine_decay_schedule(config.learning_rate, 100)
    return jnp.minimum(rise(100 * done), fall(100 * done))


def update(
    optimiser: optax.GradientTransformation,
    state: optax.OptState,
    params: PyTree,
    objective: Callable[[PyTree], Array],
    value: Array,
    gradient: PyTree,
) -> tuple[PyTree, optax.OptState]:
    """The optimiser's updates, given every extra argument that one of optax's asks for."""

    def value_fn(params: PyTree, obj_fn: Any = None, grad_fn: Any = None) -> Array:
        # A line search refuses the arguments that neither it nor this function takes.
        return objective(params)

    # For a complex weight, the way up is the conjugate of what JAX gives.
    gradient = jax.tree.map(jnp.conj, gradient)
    extras: dict[str, Any] = {"value": value, "grad": gradient}
    extras |= {"value_fn": value_fn, "obj_fn": objective}
    extras["grad_fn"] = lambda params, _: jax.grad(objective)(params)
    updates, new = optax.with_extra_args_support(optimiser).update(
        gradient, state, params, **extras
    )
    # A loop needs steady types, and a float32 loss would widen the state of bfloat16 weights.
    return updates, jax.tree.map(like, new, state)


def like(new: Any, old: Array) -> Array:
    return new if jnp.result_type(new) == old.dtype else jnp.asarray(new, old.dtype)


def strides(optimiser: optax.GradientTransformation, params: PyTree) -> list[list[float]]:
    """How far it moves each array in its first steps on a fixed problem.

    An optimiser hides its settings in closures, so this is how a checkpoint tells two apart.
    """

    def objective(params: PyTree) -> Array:
        return optax.tree.norm(optax.tree.cast(params, jnp.float32), squared=True)

    def step(carry: tuple[PyTree, Any], _: None) -> tuple[Any, Array]:
        params, state = carry
        slope = jax.value_and_grad(objective)(params)
        updates, state = update(optimiser, state, params, objective, *slope)
        sizes = jnp.stack([optax.tree.norm(u.astype(float)) for u in jax.tree.leaves(updates)])
        return (optax.apply_updates(params, updates), state), sizes

    def run() -> Array:
        start = jax.tree.map(
            lambda p: jnp.cos(jnp.arange(p.size) ** 2 % 101).reshape(p.shape).astype(p.dtype),
            params,
        )
        return jax.lax.scan(step, (start, optimiser.init(start)), length=4)[1]

    return jnp.nan_to_num(jax.jit(run)()).tolist()
