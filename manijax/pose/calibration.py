"""Widening each method's peaks to fit its errors on held-out images, and mixing the methods."""

from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.optimize
from jaxtyping import Array, Float

from manijax._core.progress import doing
from manijax.density.base import log_weights
from manijax.density.mixture import mixing_weights
from manijax.geometry import quaternion
from manijax.pose.methods import METHODS, Guesses, chunks, joined, take
from manijax.pose.peaks import MOST_FREEDOM, Peaks

# The mixture, then each method alone.
ROWS = ("model", *METHODS)
# A method's numbers: the factor on its own scales, a scale to add, one to add in proportion to the
# novelty, the factor on its logits, the odds of its floor, and its degrees of freedom.
_START = np.log([0.7, 0.02, 0.05, 1.0, 0.005, 8])
_BOUNDS = [(None, None)] * 5 + [(np.log(4), np.log(MOST_FREEDOM))]
_LEVELS = np.array([0.8, 0.85, 0.9, 0.95])


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Calibration:
    """Attributes:
    tuning: the logarithms of each method's numbers.
    weights: each method's share of the mixture.
    zooms: a last factor on the scales, for each of `ROWS` and each object.
    familiar: for each object, the most novelty that a held-out image had.
    """

    tuning: Float[Array, "methods 6"]
    weights: Float[Array, " methods"]
    zooms: Float[Array, "rows objects"]
    familiar: Float[Array, " objects"]

    @jax.jit
    def apply(self, guesses: Guesses, objects: Any, row: Any = 0) -> Peaks:
        """The density of one of `ROWS`."""
        peaks, novelty, owners = guesses.peaks, guesses.novelty, guesses.owners
        own, least, novel, sharpness, _, freedom = jnp.exp(self.tuning)[owners].T
        added = least**2 + jnp.square(novel * novelty[:, None, None])
        scales = jnp.sqrt(jnp.square(own * peaks.scales) + added)
        scales *= self.zooms[row, objects][:, None, None]
        shares = jnp.concatenate([self.weights[None], jnp.eye(len(METHODS))])[row]
        each = jnp.split(sharpness * peaks.logits, np.flatnonzero(np.diff(owners)) + 1, -1)
        logits = jnp.concatenate([jax.nn.log_softmax(one) for one in each], -1)
        floors = jax.nn.sigmoid(self.tuning[:, 4])
        logits += log_weights(shares * (1 - floors))[owners]
        # Past all that was validated the trend cannot be trusted, and the floor takes over.
        known = self.familiar[objects]
        span = 0.4 * jnp.minimum(1 - known, known) + 1e-6
        doubt = jnp.clip((novelty - known) / span, 0, 0.99)
        floor = doubt + (1 - doubt) * jnp.sum(shares * floors)
        freedom = jnp.broadcast_to(freedom, logits.shape)
        return Peaks(
            peaks.centres, jnp.minimum(scales, 1.5), freedom, logits, floor, peaks.symmetry
        )

    @jax.jit
    def answer(self, guesses: Guesses, objects: Any, row: Any = 0) -> tuple[Peaks, Array, Array]:
        """The density of one of `ROWS`, its poses, and the angles from those to its samples.

        A nearest image's pose is its own, and not the mean of several neighbours'.
        """
        peaks = self.apply(guesses, objects, row)
        first = jnp.array([0, *np.searchsorted(guesses.owners, range(len(METHODS)))])[row]
        is_nearest = jnp.array([name.startswith("nearest") for name in ROWS])[row]
        poses = jnp.where(is_nearest, quaternion.to_matrix(peaks.centres[..., first]), peaks.mode())
        return peaks, poses, peaks.angles_deg(poses)


@jax.jit
def _scores(tuning: Array, plain: Calibration, batch: Any, counts: Array) -> tuple[Array, Array]:
    """Each method's log-likelihoods, and the gradient of their sum."""
    guesses, objects, poses = batch

    def total(tuning: Array) -> tuple[Array, Array]:
        # The floors are added here, so that one density serves for every method's peaks.
        peaks = replace(plain, tuning=tuning).apply(guesses, objects)
        mine = (guesses.owners == np.arange(len(METHODS))[:, None])[:, None]
        terms = jax.nn.logsumexp(peaks.log_terms(poses), -2)
        shares = jax.nn.logsumexp(jax.nn.log_softmax(peaks.logits)[None] + 0 * mine, -1, where=mine)
        alone = jax.nn.logsumexp(terms[None] + 0 * mine, -1, where=mine) - shares
        odds = tuning[:, 4:5]
        scores = jnp.logaddexp(alone, odds - 2 * np.log(np.pi)) - jax.nn.softplus(odds)
        return jnp.sum(scores * counts), scores

    return jax.grad(total, has_aux=True)(tuning)


def _single(numbers: Any) -> Array:
    # `jnp.asarray` would compile a program for each shape.
    return jax.device_put(np.array(numbers, np.float32))


@doing("calibrating")
def calibrate(guesses: Guesses, objects: np.ndarray, poses: np.ndarray, count: int) -> Calibration:
    """From held-out images of ``count`` objects.

    Likelihood sets each method's numbers, and then the weights. Last, the scales are zoomed until
    the radii of 80 to 95% hold those shares of the truth.
    """
    n, methods = len(poses), len(METHODS)
    batches = [(take((guesses, objects, poses), rows), real) for rows, real in chunks(n)]
    familiar = [guesses.novelty[objects == k].max() for k in range(count)]
    arrays = np.tile(_START, (methods, 1)), np.ones(methods), np.ones((len(ROWS), count)), familiar
    plain = Calibration(*map(_single, arrays))

    def score(flat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        tuning = flat.reshape(methods, -1).astype(np.float32)
        each = [_scores(tuning, plain, b, np.arange(len(b[1])) < real) for b, real in batches]
        slopes, scores = zip(*jax.device_get(each))
        return np.concatenate(scores, 1)[:, :n].astype(float), np.sum(slopes, 0, float).ravel()

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        # A weak prior keeps the numbers sane where the images are few.
        (scores, slope), away = score(flat), flat - np.tile(_START, methods)
        return (away @ away / 2 - scores.sum()) / n, (away - slope) / n

    start, options = np.tile(_START, methods), {"maxiter": 30, "gtol": 2e-3}
    found = scipy.optimize.minimize(
        loss, start, jac=True, bounds=_BOUNDS * methods, options=options
    )
    tuning = found.x.reshape(methods, -1)
    tuning[:, 5] = np.log(2 * np.rint(np.exp(tuning[:, 5]) / 2))
    # Each image counts many times, or the share that every method is granted would widen the radii.
    weights = mixing_weights(np.tile(score(tuning)[0], 10))
    fitted = replace(plain, tuning=_single(tuning), weights=_single(weights))

    def excess(zooms: np.ndarray, row: int) -> np.ndarray:
        """The log of each error over each level's radius."""
        calibration, each = replace(fitted, zooms=_single(zooms)), []
        for (guessed, which, true), _ in batches:
            peaks, found, angles = calibration.answer(guessed, which, row)
            errors = np.asarray(peaks.symmetry.error_deg(found, true))
            each.append(np.log(errors + 1e-3)[:, None] - np.log(np.quantile(angles, _LEVELS, 1)).T)
        return joined(each, n)

    def shift(ratios: np.ndarray) -> float:
        # A new image exceeds the k-th of n with chance 1 - k / (n + 1).
        each = (np.quantile(r, level, method="weibull") for r, level in zip(ratios.T, _LEVELS))
        return float(np.mean(list(each)))

    zooms = np.ones((len(ROWS), count), np.float32)
    for row in range(len(ROWS)):
        # A radius grows less than the scales do, so the zoom takes a few rounds.
        for _ in range(3):
            zooms[row] *= np.exp(shift(excess(zooms, row)))
            zooms = zooms.clip(1 / 2, 8)
        if count > 1:
            # An object's own errors count for more, the more of them there are.
            ratios = excess(zooms, row)
            for k, own in enumerate(ratios[objects == k] for k in range(count)):
                zooms[row, k] *= np.exp(np.clip(shift(own), -1, 2) * len(own) / (len(own) + 40))
    # The same images set the other numbers, so new ones fit a little worse, and the more so if few.
    return replace(fitted, zooms=_single(zooms * (1 + 4 / n)))
