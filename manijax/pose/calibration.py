"""Scaling each method's components to fit its errors on held-out images, and mixing the methods."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jaxtyping import Array, Float

from manijax._core.batches import concatenate, in_batches
from manijax._core.progress import doing
from manijax.density import MixtureSameFamily, StudentT
from manijax.density.mixture import mixing_weights
from manijax.evaluation import conformal_quantile
from manijax.geometry import SO3
from manijax.geometry.symmetry import Symmetry
from manijax.pose import beliefs
from manijax.pose.beliefs import MASSES, Belief
from manijax.pose.network import Components
from manijax.pose.pixels import BATCH

METHODS = ("network", "regression")
# The mixture, then each method alone.
ROWS = ("model", *METHODS)
# A method's error model: the factor on its own scales, a scale to add, one to add in proportion to
# the novelty, the factor on its logits, the odds of a uniform pose, and its degrees of freedom.
_START = np.log([0.7, 0.02, 0.2, 1.0, 0.005, 8])
_BOUNDS = [(None, None)] * 5 + [(np.log(4), np.log(32))]


class RawPredictions(NamedTuple):
    """Each method's components, and how unlike the training images each image is."""

    methods: tuple[Components, ...]
    novelty: Float[Array, " n"]


class CalibrationSet(NamedTuple):
    """The held-out images of one object."""

    raw: RawPredictions
    poses: Float[np.ndarray, "n 3 3"]
    symmetry: Symmetry


def _tuned(raw: Components, novelty: Array, tuning: Float[Array, " 6"], zoom: Any = 1) -> Belief:
    """One method's belief, by its error model."""
    own, least, novel, sharpness, odds, freedom = jnp.exp(tuning)
    added = least**2 + jnp.square(novel * novelty)[..., None, None]
    scales = jnp.minimum(zoom * jnp.sqrt(jnp.square(own * raw.scales) + added), 1.5)
    members = StudentT(raw.centres, scales, jnp.full_like(raw.logits, freedom), SO3(), True)
    mixture = MixtureSameFamily(members, jax.nn.softmax(sharpness * raw.logits))
    return Belief(mixture, jnp.full_like(novelty, odds / (1 + odds)))


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Calibration:
    """Attributes:
    tuning: the logarithms of each method's error model.
    weights: each method's share of the mixture.
    zooms: the conformal factor on the scales, for each of `ROWS` and each object.
    novelty_limits: for each object, the novelty past which an image is out of distribution.
    """

    tuning: Float[Array, "methods 6"]
    weights: Float[Array, " methods"]
    zooms: Float[Array, "rows objects"]
    novelty_limits: Float[Array, " objects"]

    @jax.jit
    def apply(self, raw: RawPredictions, number: int, row: int) -> Belief:
        """The belief of one of `ROWS`, for images of the object ``number``."""
        shares = jnp.concatenate([self.weights[None], jnp.eye(len(self.weights))])[row]
        mixtures = []
        uniform = jnp.zeros_like(raw.novelty)
        for components, tuning, share in zip(raw.methods, self.tuning, shares):
            one = _tuned(components, raw.novelty, tuning, self.zooms[row, number])
            weights = share * (1 - one.uniform[:, None]) * one.mixture.weights
            mixtures.append(replace(one.mixture, weights=weights))
            uniform += share * one.uniform
        mixture = jax.tree.map(lambda *arrays: jnp.concatenate(arrays, 1), *mixtures)
        # Past all that was validated the trend cannot be trusted, and the uniform takes over.
        limit = self.novelty_limits[number]
        span = 0.4 * jnp.minimum(1 - limit, limit) + 1e-6
        doubt = jnp.clip((raw.novelty - limit) / span, 0, 0.99)
        return Belief(mixture, doubt + (1 - doubt) * uniform)


@jax.jit
def _likelihoods(
    tuning: Array, raw: RawPredictions, poses: Array, symmetry: Symmetry
) -> tuple[Float[Array, "n methods"], Float[Array, "n methods 6"]]:
    """Each method's log-likelihood of each image, and its gradient in the error model."""

    def score(tuning: Array, components: Components, novelty: Array, pose: Array) -> Array:
        return beliefs.density(_tuned(components, novelty, tuning), [symmetry]).log_prob(pose)

    each_image = jax.vmap(jax.value_and_grad(score), (None, 0, 0, 0))
    each = [each_image(own, one, raw.novelty, poses) for own, one in zip(tuning, raw.methods)]
    return jax.tree.map(lambda *arrays: jnp.stack(arrays, 1), *each)


def each_image(function: Callable[..., Any], held: Sequence[CalibrationSet]) -> Any:
    """``function(raw, poses, symmetry, number)`` in batches, of one object after another."""

    def of_object(number: int, one: CalibrationSet) -> Any:
        def of_batch(raw: RawPredictions, poses: np.ndarray) -> Any:
            return function(raw, poses, one.symmetry, number)

        return in_batches(of_batch, one.raw, one.poses, size=BATCH)

    return concatenate([of_object(*numbered) for numbered in enumerate(held)])


def _fit_error_models(held: Sequence[CalibrationSet]) -> tuple[np.ndarray, np.ndarray]:
    """By maximum likelihood: each method's tuning, and then their weights."""
    start = np.tile(_START, len(METHODS))

    def likelihoods(flat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        tuning = np.asarray(flat.reshape(len(METHODS), -1), np.float32)
        return each_image(lambda *batch: _likelihoods(tuning, *batch[:3]), held)

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        scores, slopes = likelihoods(flat)
        # A weak prior keeps the numbers sane where the images are few.
        away = flat - start
        value = away @ away / 2 - scores.sum(dtype=float)
        slope = away - slopes.sum(0, float).ravel()
        return value / len(scores), slope / len(scores)

    options = {"maxiter": 30, "gtol": 2e-3}
    bounds = _BOUNDS * len(METHODS)
    found = scipy.optimize.minimize(loss, start, jac=True, bounds=bounds, options=options).x
    scores = likelihoods(found)[0].T.astype(float)
    # Each image counts many times, or the share that every method is granted would widen the radii.
    weights = mixing_weights(scores, np.full(scores.shape[1], 10.0))
    return np.asarray(found.reshape(len(METHODS), -1), np.float32), np.asarray(weights, np.float32)


def _excess(calibration: Calibration, held: Sequence[CalibrationSet], row: int) -> np.ndarray:
    """The conformal scores: the log of each error over its radius, at each of `MASSES`."""

    def of_batch(raw: RawPredictions, true: np.ndarray, symmetry: Symmetry, number: int) -> Any:
        belief = calibration.apply(raw, number, row)
        poses = beliefs.best_poses(belief, symmetry)
        errors = np.degrees(symmetry.distance(poses, true)) + 1e-3
        return np.log(errors[:, None] / np.asarray(beliefs.radii_deg(belief, symmetry, poses)))

    return each_image(of_batch, held)


def _log_zoom(excess: Float[np.ndarray, "n masses"]) -> float:
    return np.mean([conformal_quantile(scores, mass) for scores, mass in zip(excess.T, MASSES)])


def _novelty_limit(novelty: Float[Array, " n"]) -> float:
    """Well past the usual held-out image. Their largest would let one odd image decide."""
    usual = float(conformal_quantile(novelty, 0.95))
    return min(2 * usual, (1 + usual) / 2)


@doing("calibrating")
def calibrate(held: Sequence[CalibrationSet]) -> Calibration:
    """Fit the error models, then zoom the scales until the radii hold what they state."""
    objects = np.repeat(range(len(held)), [len(one.poses) for one in held])
    limits = np.asarray([_novelty_limit(one.raw.novelty) for one in held], np.float32)
    zooms = np.ones((len(ROWS), len(held)), np.float32)
    tuning, weights = _fit_error_models(held)

    def zoomed(zooms: np.ndarray) -> Calibration:
        return Calibration(*jax.device_put((tuning, weights, zooms.copy(), limits)))

    for row in range(len(ROWS)):
        # A radius grows less than the scales do, so the zoom takes a few rounds.
        for _ in range(3):
            zoom = np.exp(_log_zoom(_excess(zoomed(zooms), held, row)))
            zooms[row] = np.clip(zooms[row] * zoom, 1 / 2, 8)
        if len(held) > 1:
            excess = _excess(zoomed(zooms), held, row)
            for number in range(len(held)):
                own = excess[objects == number]
                # An object's own errors count for more, the more of them there are.
                trust = len(own) / (len(own) + 40)
                zooms[row, number] *= np.exp(trust * np.clip(_log_zoom(own), -1, 2))
    # The same images set the other numbers, so new ones fit a little worse, and the more so if few.
    return zoomed(zooms * np.asarray(1 + 4 / len(objects), np.float32))
