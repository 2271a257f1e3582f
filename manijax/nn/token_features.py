"""A sequence's extra inputs for each token: numbers, categories, or some of each."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float

from manijax._core.arrays import at_least, expect_real
from manijax._core.sharding import broadcast
from manijax.nn.contexts import Category, Features

Kind = int | Category | Features
Kinds = Kind | tuple[Kind, ...]


def size_of(kinds: Kinds) -> int:
    if isinstance(kinds, tuple):
        return sum(map(size_of, kinds))
    size = kinds.size if isinstance(kinds, Category | Features) else kinds
    at_least(0, features=size)
    return size


def leading_of(kinds: Kinds, given: Any) -> tuple[int, ...]:
    """The batch and token axes of the features, if there are any."""
    if isinstance(kinds, tuple) and isinstance(given, tuple | list) and kinds and given:
        return leading_of(kinds[0], given[0])
    shape = () if given is None else jnp.shape(given)
    return shape if isinstance(kinds, Category) else shape[:-1]


def as_numbers(kinds: Kinds, given: Any, leading: tuple[int, ...]) -> Float[Array, "*leading size"]:
    """One vector for each token."""
    if isinstance(kinds, tuple):
        if not isinstance(given, tuple | list) or len(given) != len(kinds):
            raise ValueError(f"features must be a tuple with an array for each of {kinds}")
        parts = [as_numbers(kind, part, leading) for kind, part in zip(kinds, given)]
        return jnp.concatenate(broadcast(*parts, ndim=1), -1)
    if given is None and kinds == 0:
        return jnp.zeros((*leading, 0), "float32")
    shape = leading if isinstance(kinds, Category) else (*leading, size_of(kinds))
    got = None if given is None else jnp.shape(given)
    if got != shape:
        raise ValueError(f"features must have shape {shape}, got {got}")
    expect_real(features=given)
    given = jnp.asarray(given)
    return kinds.tokens(given)[..., 0, :] if isinstance(kinds, Category | Features) else given
