"""A kernel estimate that depends on covariates."""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import ArrayLike, Float, Int

from manijax._core.arrays import AnyArray
from manijax.density.estimators.covariates import Covariates, Values, as_values
from manijax.density.simple.kernel import KernelEstimate


def unlikeness(
    covariates: Covariates, sharpness: Float[AnyArray, " columns"], a: Values, b: Values
) -> Any:
    """Minus the log of the kernel on the covariates."""
    return sum(factor * gap for factor, gap in zip(sharpness, covariates.distances(a, b)))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ConditionalKernels:
    """Given covariates, each kernel counts by the likeness of its own row's ``values`` to them.

    Attributes:
        bandwidth_index: each kernel's row of ``bandwidths``.
    """

    points: Float[Any, "kernels *point"]
    values: Float[Any, "kernels columns"]
    weights: Float[Any, " kernels"]
    bandwidth_index: Int[Any, " kernels"]
    bandwidths: Float[Any, "bandwidths dim"]
    sharpness: Float[Any, " columns"]
    covariates: Covariates = field(metadata={"static": True})
    manifold: Any = field(metadata={"static": True})

    @jax.jit
    def __call__(self, context: ArrayLike | None = None) -> KernelEstimate:
        wanted = as_values(context)[..., None, :]
        penalty = unlikeness(self.covariates, self.sharpness, wanted, self.values)
        weights = jax.nn.softmax(jnp.log(self.weights) - penalty)
        return KernelEstimate(
            self.points, self.bandwidths, self.manifold, weights, self.bandwidth_index
        )
