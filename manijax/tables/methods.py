"""The methods side by side, mixed in the shares that suit the held-out rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, ArrayLike, Float
from scipy.special import logsumexp

from manijax import train
from manijax._core.progress import doing, reporting
from manijax.density import Density, Mixture
from manijax.density.mixture import mixing_weights
from manijax.tables.kernels import fit_kernels
from manijax.tables.networks import fit_networks
from manijax.tables.sample import Sample, Scores
from manijax.tables.student_fitting import fit_students

KERNELS, STUDENTS, NETWORKS, MIXTURE = "kernel estimate", "Student-t mixture", "network", "mixture"
# The rows that kernels stand on and that check the methods. Time grows with their square.
_CORE = 24_000


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Methods:
    parts: tuple[Callable[[ArrayLike | None], Density], ...]
    shares: Float[Array, " parts"]

    @jax.jit
    def __call__(self, context: ArrayLike | None = None) -> Mixture:
        return Mixture(tuple(part(context) for part in self.parts), self.shares)


@dataclass(frozen=True)
class Trial:
    """Each method, its share of the mixture, and its score on each of ``checks``."""

    parts: dict[str, Any]
    shares: dict[str, float]
    scores: dict[str, Scores]
    checks: Sample
    histories: Sequence[train.History]

    def mixed(self, *names: str) -> Methods:
        names = tuple(name for name in names or self.parts if self.shares[name])
        shares = np.array([self.shares[name] for name in names], np.float32)
        return Methods(
            tuple(self.parts[name] for name in names), jax.device_put(shares / shares.sum())
        )


def try_methods(
    sample: Sample,
    members: int,
    config: train.Config,
    **options: Any,
) -> Trial:
    """Fit every method to every fold, with ``members`` networks in all, or none."""
    # Not the stream that dealt the folds, whose order a thinning would fall in step with.
    rng = np.random.default_rng([config.seed, 1])
    core = sample.at_most(int(_CORE / np.sqrt(sample.symmetry.order)), rng)
    checks, parts, scores = core.held, dict[str, Any](), {}
    if len(np.unique(checks.folds)) < sample.fold_count or len(np.unique(core.folds)) < 2:
        raise ValueError("nearly all the rows, or all the weight, are in one group: split it")
    histories: Sequence[train.History] = ()
    with reporting(config.progress), doing(f"fitting the {KERNELS}"):
        parts[KERNELS], scores[KERNELS] = fit_kernels(core, rng)
    with reporting(config.progress), doing(f"fitting the {STUDENTS}"):
        parts[STUDENTS], scores[STUDENTS] = fit_students(sample, checks, rng)
    if members:
        fitted = fit_networks(sample, checks, members, config, rng, **options)
        parts[NETWORKS], histories, scores[NETWORKS] = fitted
    table = np.nan_to_num(np.array(list(scores.values())), nan=-np.inf, neginf=-np.inf)

    def shares_for(counts: Scores) -> Float[np.ndarray, " methods"]:
        shares = mixing_weights(table, counts)
        # A method that adds nothing is not worth its time. The Student-t's tails always stay.
        shares = np.where((shares > 0.02) | [name == STUDENTS for name in parts], shares, 0)
        return shares / shares.sum()

    scores[MIXTURE] = checks.crossed(lambda c: logsumexp(table, 0, shares_for(c)[:, None]))
    return Trial(
        parts, dict(zip(parts, shares_for(checks.counts).tolist())), scores, checks, histories
    )
