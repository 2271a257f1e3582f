"""Student-t mixtures that depend on covariates: a cluster-weighted mixture of experts.

Given covariates, each component counts by how usual they are among its own rows, and moves in line
with their numbers. So a mixture of one component is a ridge regression with heavy tails.
"""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from manijax.density import student_t
from manijax.density.estimators.covariates import Covariates, as_values
from manijax.density.mixture_same_family import MixtureSameFamily
from manijax.density.simple.student import StudentT
from manijax.density.simple.whitening import exact_einsum
from manijax.geometry import coordinates_of

# The degrees of freedom of a number among a component's rows.
_GATE_FREEDOM = 5.0
Gaps = Float[Array, "*batch k numbers"]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ConditionalStudents:
    """The average of several mixtures, whose components lie on one axis.

    Attributes:
        slope: how the numbers move each centre, in its own coordinates.
        mean: among each component's rows, a number's mean or a category's chance.
        variance: of each number, likewise.
        mixture: which one each component is of, in rising order.
        shares: of the mixtures.
    """

    centre: Float[Any, "k *point"]
    scale: Float[Any, "k dim dim"]
    freedom: Float[Any, " k"]
    slope: Float[Any, "k numbers dim"]
    log_weight: Float[Any, " k"]
    mean: Float[Any, "k size"]
    variance: Float[Any, "k numbers"]
    mixture: Int[Any, " k"]
    shares: Float[Any, " mixtures"]
    covariates: Covariates = field(metadata={"static": True})
    manifold: Any = field(metadata={"static": True})

    def gates(self, values: Array) -> tuple[Float[Array, "*batch k"], Gaps]:
        """Each component's log-weight given the covariates, and the numbers less its means."""
        codes = self.covariates.one_hot(values)
        numbers = self.covariates.number_places
        categories = np.setdiff1d(np.arange(self.covariates.size), numbers)
        gaps = jnp.subtract(codes[..., None, numbers], self.mean[:, numbers])
        square = gaps**2 / self.variance * (_GATE_FREEDOM / (_GATE_FREEDOM - 2))
        each = student_t.log_density(square, _GATE_FREEDOM, 1) - jnp.log(self.variance) / 2
        chances = jnp.log(self.mean[:, categories])
        logits = each.sum(-1) + exact_einsum("...c,kc->...k", codes[..., categories], chances)
        return self.log_weight + logits, gaps

    def components(self, gaps: Gaps) -> StudentT:
        """All of them as one batch, moved by the numbers."""
        centre = self.centre
        if self.covariates.numbers:
            steps = exact_einsum("...kn,knd->...kd", gaps, self.slope)
            centre = coordinates_of(self.manifold).shift(centre, steps)
        return StudentT(centre, self.scale, self.freedom, self.manifold)

    def softmax(
        self, logits: Float[Array, "*batch k"]
    ) -> tuple[Float[Array, "*batch k"], Float[Array, "*batch mixtures"]]:
        """Among each mixture's own components; and the logarithm of what it divides by."""
        count = len(self.shares)
        logits = jnp.moveaxis(logits, -1, 0)
        top = jax.lax.stop_gradient(jax.ops.segment_max(logits, self.mixture, count, True))
        terms = jnp.exp(logits - top[self.mixture])
        total = jax.ops.segment_sum(terms, self.mixture, count, True)
        shares = terms / total[self.mixture]
        return jnp.moveaxis(shares, 0, -1), jnp.moveaxis(top + jnp.log(total), 0, -1)

    @jax.jit
    def __call__(self, context: ArrayLike | None = None) -> MixtureSameFamily:
        logits, gaps = self.gates(as_values(context))
        weights, _ = self.softmax(logits)
        return MixtureSameFamily(self.components(gaps), weights * self.shares[self.mixture])
