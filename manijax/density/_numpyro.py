"""numpyro's distribution, constraint and transform for a density and its set."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, PRNGKeyArray
from numpyro.distributions import Distribution, biject_to
from numpyro.distributions.constraints import Constraint, independent, real
from numpyro.distributions.transforms import Transform

from manijax.density.base import Density
from manijax.geometry import SE3, SO3, Euclidean, Power, Product, Sphere, Torus
from manijax.geometry.protocols import Points, Scalars

# How far from the set numpyro's unconstrained arrays usually stray.
_TUBE = 0.2


class _OfSet:
    """A pytree that holds only a set."""

    def __init__(self, space: Any) -> None:
        self.space = space

    def tree_flatten(self) -> Any:
        return (), ((), {"space": self.space})

    def eq(self, other: object, static: bool = False) -> bool:
        return isinstance(other, type(self)) and other.space == self.space


class _OnSet(_OfSet, Constraint):
    @property
    def event_dim(self) -> int:  # type: ignore[override]
        return len(self.space.shape)

    def __call__(self, x: Any) -> Bool[Array, "*batch"]:
        return self.space.violation(x) < 1e-2

    def feasible_like(self, prototype: Any) -> Points:
        return jnp.broadcast_to(self.space.sample(jax.random.key(0), ()), jnp.shape(prototype))


class _Projection(_OfSet, Transform):
    """From any array to the set. A chart would have an edge, which a chain could not cross.

    In place of a Jacobian, the way from the set to the array has a Gaussian law. That law is the
    same at every point, so the projected points follow the model's density exactly.
    """

    @property
    def domain(self) -> Constraint:
        return independent(real, len(self.space.shape))

    @property
    def codomain(self) -> Constraint:
        return _OnSet(self.space)

    def __call__(self, u: Any) -> Points:
        return self.space.project(u)

    def _inverse(self, x: Any) -> Points:
        return x

    def log_abs_det_jacobian(self, u: Any, x: Any, intermediates: Any = None) -> Scalars:
        away = u - x - self.space.project_tangent(x, u - x)
        return -jnp.sum(jnp.square(away / _TUBE), range(-len(self.space.shape), 0)) / 2


def _is_homogeneous(space: Any) -> bool:
    if isinstance(space, Product):
        return all(map(_is_homogeneous, space.factors))
    if isinstance(space, Power):
        return _is_homogeneous(space.base)
    return isinstance(space, SO3 | SE3 | Sphere | Torus | Euclidean)


@biject_to.register(_OnSet)
def _unconstrain(support: _OnSet) -> Transform:
    if not _is_homogeneous(support.space):
        raise NotImplementedError(f"a latent point of {support.space!r} needs a guide of your own")
    return _Projection(support.space)


class Adapted(Distribution):
    pytree_data_fields = ("density",)

    def __init__(self, density: Density) -> None:
        self.density = density
        super().__init__(density.batch_shape, density.manifold.shape)

    @property
    def support(self) -> Constraint:
        return _OnSet(self.density.manifold)

    @property
    def has_rsample(self) -> bool:
        return self.density.reparameterised

    @property
    def mode(self) -> Points:
        return self.density.mode()

    def sample(self, key: PRNGKeyArray, sample_shape: tuple[int, ...] = ()) -> Points:  # type: ignore[override]
        return self.density.sample(key, tuple(sample_shape))

    def log_prob(self, value: Any, intermediates: Any = None) -> Scalars:
        return self.density.log_prob(value)
