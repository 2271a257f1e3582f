"""The methods side by side, mixed in the shares that suit the held-out rows: stacking."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, ArrayLike, Float
from scipy.special import logsumexp

from manijax import train
from manijax._core.progress import doing
from manijax.density import Density, Mixture
from manijax.density.estimators.kernel_fitting import fit_kernels
from manijax.density.estimators.kernels import ConditionalKernels
from manijax.density.estimators.resampling import Weights
from manijax.density.estimators.sample import LEAST_SHARE, Sample, Scores, fitting_rng
from manijax.density.estimators.student_fitting import fit_students
from manijax.density.estimators.symmetry import FactorSymmetry
from manijax.density.mixture import mixing_weights
from manijax.tables.networks import fit_networks

KERNELS = "kernel estimate"
STUDENTS = "Student-t mixture"
NETWORKS = "network"
MIXTURE = "mixture"


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Stack:
    """Conditional densities, mixed. Each learns one copy of a point, and the symmetry the rest."""

    parts: tuple[Callable[[ArrayLike | None], Density], ...]
    shares: Float[Array, " parts"]
    symmetry: FactorSymmetry = field(metadata={"static": True})

    @property
    def kernels(self) -> ConditionalKernels | None:
        """The one part that holds rows, if it has a share."""
        return next((part for part in self.parts if isinstance(part, ConditionalKernels)), None)

    @jax.jit
    def __call__(self, context: ArrayLike | None = None) -> Mixture:
        members = tuple(self.symmetry.symmetrised(part(context)) for part in self.parts)
        return Mixture(members, self.shares)


@dataclass(frozen=True)
class Comparison:
    """For each method and for their `MIXTURE`: its share, and its score on each ``held`` row."""

    shares: dict[str, float]
    scores: dict[str, Scores]
    held: Sample
    histories: Sequence[train.History]

    def summary(self) -> dict[str, dict[str, float]]:
        found = {}
        for name, scores in self.scores.items():
            mean = float(np.average(scores, weights=self.held.weights))
            found[name] = {"log_prob": mean, "weight": self.shares[name]}
        return found


def fit_stack(
    sample: Sample, networks: int, config: train.Config, **options: Any
) -> tuple[Stack, Comparison]:
    """Fit every method to every fold, with so many networks in all. ``options`` are training's."""
    rng = fitting_rng(config.seed)
    core = sample.core(rng)
    held = core.held
    parts: dict[str, Any] = {}
    scores: dict[str, Scores] = {}
    histories: Sequence[train.History] = ()
    with doing(f"fitting the {KERNELS}"):
        parts[KERNELS], scores[KERNELS] = fit_kernels(core, rng)
    with doing(f"fitting the {STUDENTS}"):
        parts[STUDENTS], scores[STUDENTS] = fit_students(sample, held, rng)
    if networks:
        fitted = fit_networks(sample, held, networks, config, rng, **options)
        parts[NETWORKS], scores[NETWORKS], histories = fitted
    table = np.nan_to_num(np.array(list(scores.values())), nan=-np.inf, neginf=-np.inf)
    # The Student-t's tails always stay.
    always = np.array([name == STUDENTS for name in parts])

    def shares_for(counts: Weights) -> Float[np.ndarray, " methods"]:
        shares = mixing_weights(table, counts)
        shares = np.where((shares > LEAST_SHARE) | always, shares, 0)
        return shares / shares.sum()

    def mixed_scores(counts: Weights) -> Scores:
        return logsumexp(table, 0, shares_for(counts)[:, None])

    scores[MIXTURE] = held.cross_fitted(mixed_scores)
    shares = dict(zip(parts, shares_for(held.counts).tolist()))
    used = [name for name in parts if shares[name]]
    stack = Stack(
        tuple(parts[name] for name in used),
        jax.device_put(np.array([shares[name] for name in used], np.float32)),
        sample.symmetry,
    )
    return stack, Comparison(shares | {MIXTURE: 1.0}, scores, held, histories)
