"""Each geometry kernel, and the ways that it is usually written."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from manijax.geometry import SO3, psd, so3, stiefel

Function = Callable[..., Array]


@dataclass(frozen=True)
class Case:
    """A peer that is None cannot be imported."""

    ours: Function
    peers: dict[str, Function | None]
    inputs: Callable[[int], tuple[Array, ...]]


def _normal(*shape: int) -> Callable[[int], tuple[Array, ...]]:
    return lambda n: (jax.random.normal(jax.random.key(0), (n, *shape)),)


def _rotation_by_svd(u: Array) -> Array:
    left, _, right = jnp.linalg.svd(u)
    return left.at[..., 2].multiply(jnp.linalg.det(left @ right)[..., None]) @ right


def _frame_by_svd(u: Array) -> Array:
    left, _, right = jnp.linalg.svd(u, full_matrices=False)
    return left @ right


def _covariance_by_eigh(u: Array) -> Array:
    values, q = jnp.linalg.eigh(u)
    kept = jnp.maximum(values, 0)
    return (q * (kept / kept.sum(-1, keepdims=True))[..., None, :]) @ q.mT


def _gradient(project: Function) -> Function:
    return jax.grad(lambda u: jnp.sum(project(u) * jnp.cos(u)))


def cases() -> dict[str, Case]:
    jaxlie: Any
    try:
        import jaxlie
    except ImportError:
        jaxlie = None

    def by_quaternions(r: Array, w: Array) -> Array:
        return (jaxlie.SO3.exp(w) @ jaxlie.SO3.from_matrix(r)).as_matrix()

    def by_matrices(r: Array, w: Array) -> Array:
        return jaxlie.SO3.exp(w).as_matrix() @ r

    def step_inputs(n: int) -> tuple[Array, ...]:
        return SO3().sample(jax.random.key(1), (n,)), *_normal(3)(n)

    def near_identity(n: int) -> tuple[Array, ...]:
        return (_normal(3, 3)(n)[0] + jnp.eye(3),)

    square = _normal(3, 3)
    return {
        "so3.project": Case(so3.project, {"svd": _rotation_by_svd}, square),
        "so3.project_grad": Case(
            _gradient(so3.project), {"svd": _gradient(_rotation_by_svd)}, square
        ),
        "so3.project_vmap": Case(
            jax.vmap(so3.project), {"svd": jax.vmap(_rotation_by_svd)}, square
        ),
        "so3.exp_step": Case(
            so3.exp_step,
            {"jaxlie": jaxlie and by_quaternions, "jaxlie_matrix": jaxlie and by_matrices},
            step_inputs,
        ),
        "stiefel.project": Case(stiefel.project, {"svd": _frame_by_svd}, _normal(8, 3)),
        "psd.project": Case(psd.project, {"eigh": _covariance_by_eigh}, near_identity),
    }
