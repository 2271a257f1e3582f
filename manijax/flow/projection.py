"""A projection onto a set that is known only by samples."""

import math
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from manijax._core.arrays import expect, matmul, nan_unless_finite, norm
from manijax.flow.matching import Layers, Vectors, velocity
from manijax.flow.stepping import Solver, check, march, stepper
from manijax.geometry.protocols import Points


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class LearnedProjection:
    """A `Projector` from ``manijax.learn_projection``. It is a pytree, so it can enter ``jit``.

    ``dataclasses.replace(p, solver="heun", steps=8)`` changes how it integrates.

    Attributes:
        layers: the velocity network, which sees ``(u - centre) / scale``.
        noise: the deviation, in each coordinate, of the tube that it was trained on.
        error: how far from the set it lands, on average, as estimated on held-out samples with the
            step count that it was trained with.
        landmarks, reach: some samples, and the bounds that `outside` applies.
    """

    layers: Layers
    centre: Float[Array, " d"]
    scale: Float[Array, ""]
    noise: Float[Array, ""]
    error: Float[Array, ""]
    landmarks: Float[Array, "n d"]
    reach: Float[Array, " 2"]
    shape: tuple[int, ...] = field(metadata={"static": True})
    solver: Solver = field(default="euler", metadata={"static": True})
    steps: int = field(default=16, metadata={"static": True})

    def __post_init__(self) -> None:
        check(self.solver, self.steps)

    def _standardise(self, u: Points) -> Vectors:
        expect(self.shape, u=u)
        u = jnp.asarray(u)
        flat = u.reshape(*u.shape[: u.ndim - len(self.shape)], math.prod(self.shape))
        return (flat - self.centre) / self.scale

    def _flow(self, y: Vectors) -> Vectors:
        # From 1 down to 0 along +v. The paper's Equation 4, with -v, would push points away.
        step = stepper(lambda y, t: velocity(self.layers, y, t), self.solver)
        return march(step, y, 1.0, 0.0, self.steps, path=False)

    @jax.jit
    def project(self, u: Points) -> Points:
        """A point near the set and near ``u``, provided that ``u`` is not `outside`."""
        y = self._standardise(u)
        result = nan_unless_finite(self._flow(y), 1, y) * self.scale + self.centre
        return result.reshape(jnp.shape(u)).astype(jnp.result_type(u, float))

    @jax.jit
    def _spans(self, u: Points) -> Float[Array, "*batch 2"]:
        """How far the projection moves ``u``, and how far ``u`` is from the nearest landmark."""
        y = self._standardise(u)
        marks = (self.landmarks - self.centre) / self.scale
        square = jnp.sum(y * y, -1) + jnp.min(jnp.sum(marks**2, -1) - 2 * matmul(y, marks.T), -1)
        return self.scale * jnp.stack([norm(self._flow(y) - y), jnp.maximum(square, 0) ** 0.5], -1)

    def outside(self, u: Points) -> Bool[Array, "*batch"]:
        """Whether ``u`` lies outside the tube that the field was trained on.

        It does if it moves further than 99% of the noisiest training inputs. Far away the field
        may do anything, so it also does if it is further than they are from every landmark.
        """
        return ~jnp.all(self._spans(u) <= self.reach, -1)
