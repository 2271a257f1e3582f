"""Each kernel as it is usually written, by library. Every recipe takes and gives our arrays."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array

Recipes = dict[str, Callable[..., Any]]


def plain_jax() -> Recipes:
    def rotation(u: Array) -> Array:
        left, _, right = jnp.linalg.svd(u)
        return left.at[..., 2].multiply(jnp.linalg.det(left @ right)[..., None]) @ right

    def frame(u: Array) -> Array:
        left, _, right = jnp.linalg.svd(u, full_matrices=False)
        return left @ right

    def spectral(u: Array, change: Callable[[Array], Array]) -> Array:
        values, q = jnp.linalg.eigh(u)
        return (q * change(values)[..., None, :]) @ q.mT

    def clip_and_rescale(values: Array) -> Array:
        return jnp.maximum(values, 0) / jnp.maximum(values, 0).sum(-1, keepdims=True)

    def simplex(values: Array) -> Array:
        levels = (jnp.cumsum(values[..., ::-1], -1) - 1) / jnp.arange(1, 4)
        return jnp.maximum(values - levels.max(-1, keepdims=True), 0)

    return {
        "so3.project": rotation,
        "se3.project": lambda u: (
            u.at[..., :3, :3]
            .set(rotation(u[..., :3, :3]))
            .at[..., 3, :]
            .set(jnp.array([0.0, 0, 0, 1]))
        ),
        "se3.compose": jnp.matmul,
        "stiefel.project": frame,
        "psd.project": lambda u: spectral(u, clip_and_rescale),
        "psd.project_nearest": lambda u: spectral(u, simplex),
        "sphere.project": lambda u: u / jnp.linalg.norm(u, axis=-1, keepdims=True),
        "sphere.distance": lambda x, y: jnp.arccos(jnp.sum(x * y, -1)),
    }


def jaxlie() -> Recipes:
    from jaxlie import SE3, SO3

    def positive(q: Array) -> Array:
        return jnp.where(q[..., 3:] < 0, -q, q)

    def distance(x: Array, y: Array) -> Array:
        return jnp.linalg.norm((SO3.from_matrix(x).inverse() @ SO3.from_matrix(y)).log(), axis=-1)

    unit = SO3.from_quaternion_xyzw
    return {
        "so3.exp": lambda w: SO3.exp(w).as_matrix(),
        "so3.log": lambda r: SO3.from_matrix(r).log(),
        "so3.exp_step": lambda r, w: (SO3.exp(w) @ SO3.from_matrix(r)).as_matrix(),
        "so3.distance": distance,
        "se3.exp": lambda v: SE3.exp(v).as_matrix(),
        "se3.log": lambda t: SE3.from_matrix(t).log(),
        "se3.exp_step": lambda t, v: (SE3.exp(v) @ SE3.from_matrix(t)).as_matrix(),
        "se3.inverse": lambda t: SE3.from_matrix(t).inverse().as_matrix(),
        "sphere.exp_step": lambda x, w: SO3.exp(w) @ x,
        "quaternion.from_matrix": lambda r: positive(SO3.from_matrix(r).as_quaternion_xyzw()),
        "quaternion.to_matrix": lambda q: unit(q).as_matrix(),
        "quaternion.multiply": lambda p, q: (unit(p) @ unit(q)).as_quaternion_xyzw(),
    }


def jaxlie_matmul() -> Recipes:
    """jaxlie's exponential, applied by a matrix product and not through quaternions."""
    exp = jaxlie()
    return {f"{g}.exp_step": lambda x, c, g=g: exp[f"{g}.exp"](c) @ x for g in ("so3", "se3")}


def roma() -> Recipes:
    import roma
    import torch

    def from_matrix(r: Any) -> Any:
        q = roma.rotmat_to_unitquat(r)
        return torch.where(q[..., 3:] < 0, -q, q)

    return {
        "so3.project": roma.special_procrustes,
        "so3.exp": roma.rotvec_to_rotmat,
        "so3.log": roma.rotmat_to_rotvec,
        "so3.exp_step": lambda r, w: roma.rotvec_to_rotmat(w) @ r,
        "so3.distance": roma.rotmat_geodesic_distance,
        "se3.inverse": lambda t: roma.Rigid.from_homogeneous(t).inverse().to_homogeneous(),
        "quaternion.from_matrix": from_matrix,
        "quaternion.to_matrix": roma.unitquat_to_rotmat,
        "quaternion.multiply": roma.quat_product,
    }


def scipy() -> Recipes:
    from scipy.spatial.transform import Rotation

    def valid(r: Any) -> Rotation:
        return Rotation.from_matrix(r, assume_valid=True)

    return {
        "so3.exp": lambda w: Rotation.from_rotvec(w).as_matrix(),
        "so3.log": lambda r: valid(r).as_rotvec(),
        "so3.exp_step": lambda r, w: Rotation.from_rotvec(w).as_matrix() @ r,
        "quaternion.from_matrix": lambda r: valid(r).as_quat(canonical=True),
        "quaternion.to_matrix": lambda q: Rotation.from_quat(q).as_matrix(),
    }
