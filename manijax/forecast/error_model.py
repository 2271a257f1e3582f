"""How large a forecast's errors are: the scale of a Student-t, fitted to held-out errors.

The log of the scale on each axis is linear in the logs of how fast and how rough the motion is.
So it is a power law, and carries over to calmer and wilder motion than it was fitted to.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float
from scipy import special

from manijax.density import StudentT, student_t
from manijax.evaluation import conformal_quantile
from manijax.forecast.compiled import BATCH, over_rows, run
from manijax.forecast.relative_poses import BLOCKS, block_norms, by_axis, root_mean_square
from manijax.forecast.windows import Window
from manijax.geometry import Euclidean

MASS = 0.9
# Above 2, so that there is a covariance.
_FREEDOMS = (2.5, 3, 3.5, 4, 5, 6, 8, 11, 16, 30)
# How many dimensions a block's errors fill.
_DIMENSIONS = np.linspace(1, 3, 9, dtype=np.float32)
# In metres and radians: about what float32 resolves.
_LEAST = 1e-7
Sizes = Float[Any, "windows 6 sizes"]
Design = Float[np.ndarray, "axes windows sizes+1"]
Residuals = Float[np.ndarray, "knots windows axes"]


def motion_sizes(window: Window) -> Sizes:
    """For each axis: the velocity and its first two differences, over the window and just now."""
    series = window.velocity
    sizes = []
    for _ in range(3):
        sizes += [root_mean_square(series), root_mean_square(series[:, :2])]
        series = series[:, :-1] - series[:, 1:]
    return jnp.stack(sizes, -1)


def sizes_of(
    window: Window, farthest: Float[Array, "windows 6"], disagreement: Float[Array, "windows 6"]
) -> Sizes:
    """What each axis's scale depends on: its own motion, its block's, and the other block's.

    ``farthest`` is the forecast at the horizon, and ``disagreement`` how far its parts lie from it.
    """
    own = jnp.dstack([motion_sizes(window), jnp.abs(farthest), disagreement])
    blocks = block_norms(own.mT)
    other = blocks[:, [0, 2], ::-1]
    return jnp.dstack([own[..., [0, 2, 4, 6, 7]], by_axis(blocks).mT, by_axis(other).mT])


def _design(floor: Float[Any, "6 sizes"], sizes: Sizes) -> Float[Array, "windows 6 sizes+1"]:
    return jnp.dstack([jnp.log1p(sizes / floor), jnp.ones_like(sizes[..., 0])])


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ErrorModel:
    """A Student-t's parameters, as functions of `sizes_of` a window.

    Attributes:
        floor: added to each size, so that a body at rest stays in range.
        slopes: from the sizes' logs, and a constant, to the log of each axis's scale.
        shape: what those scales multiply the rows of. It is upper triangular, so the rotation's
            own scale is the last 3×3 block.
        freedom: the degrees of freedom.
        quantiles: of the squared length over the scale matrix's trace, for errors that fill 1 to 3
            dimensions.
        correlation: for each block, a square root of the correlation between the knots' errors.
    """

    floor: Float[Any, "6 sizes"]
    slopes: Float[Any, "6 sizes+1 knots"]
    shape: Float[Any, "knots 6 6"]
    freedom: Float[Any, ""]
    quantiles: Float[Any, " dimensions"]
    correlation: Float[Any, "2 knots knots"]

    def scale(self, sizes: Sizes) -> Float[Array, "windows knots 6 6"]:
        logs = jnp.einsum("was,ask->wka", _design(self.floor, sizes), self.slopes)
        return jnp.exp(jnp.clip(logs, -20, 15))[..., None] * self.shape

    def at_rest(self, window: Window) -> Bool[Array, " windows"]:
        """Whether both blocks' speeds are below their floors, where the power law ends."""
        return (window.speeds() < self.floor[::3, 5]).all(-1)

    @property
    def edge(self) -> Float[Array, ""]:
        """The squared Mahalanobis distance within which 90% of a block lies."""
        return 3 * self.quantiles[-1]

    def radii(self, scale: Float[Array, "*batch 6 6"]) -> Float[Array, "*batch 2"]:
        """Of the ball that holds 90% of each block's coordinates, to about 1%.

        A sum of squares with unequal weights is close to a chi-square with as many degrees of
        freedom as match its mean and variance (Satterthwaite).
        """
        rows = scale.reshape(*scale.shape[:-2], 2, 3, 6)
        trace = jnp.square(rows).sum((-2, -1))
        rows /= jnp.sqrt(trace)[..., None, None]
        filled = 1 / jnp.square(rows @ rows.mT).sum((-2, -1))
        return jnp.sqrt(trace * jnp.interp(filled, _DIMENSIONS, self.quantiles))


def _power_law(design: Design, residuals: Residuals) -> Float[np.ndarray, "axes sizes+1 knots"]:
    """The likeliest slopes, by Fisher scoring. A few degrees of freedom make it robust."""
    _, count, axes = residuals.shape
    is_slope = np.arange(design.shape[-1]) < design.shape[-1] - 1
    middle = design.mean(1, keepdims=True) * is_slope
    design = design - middle
    # Windows overlap, so they are fewer than they seem. One penalty shares a slope among like
    # sizes. The other draws the slopes' sum to 1: twice the motion, twice the error.
    varies = 1.0 * (design.std(1) > 1e-3)[..., None]
    penalty = (0.1 + 3 / count) * np.diag(is_slope) + 3 * varies @ varies.mT
    target = 3 * varies
    inverse = np.linalg.inv(design.mT @ design / count + penalty)
    slopes = inverse @ (design.mT @ np.log(np.abs(residuals)).T / count + target)
    for _ in range(10):
        squares = np.square(residuals.T * np.exp(-design @ slopes))
        pull = squares * student_t.precision_weight(squares.sum(0), 4.0, axes)
        # The constant takes a step of expectation-maximisation, which cannot overshoot.
        level = pull.mean(1, keepdims=True)
        gradient = design.mT @ (pull / level - 1) / count + target - penalty @ slopes
        slopes += inverse @ gradient / 2
        slopes[:, -1:] += np.log(level) / 2
    slopes[:, -1:] -= middle @ slopes
    return slopes


def _fit_around_zero(points: Array, weights: Array, freedom: Array) -> tuple[Array, Array]:
    origin = jnp.zeros_like(points[0])
    space = Euclidean(len(origin))
    law = StudentT.fit(points, space, freedom, weights=weights, centre=origin, steps=10)
    return law.scale, law.log_prob(points) @ weights


def _student_t(
    points: Float[np.ndarray, "n axes"], freedom: float
) -> tuple[Float[np.ndarray, "axes axes"], float]:
    """The likeliest scale, and its log-likelihood. Padding lets other files reuse the program."""
    rows = np.arange(max(1 << (len(points) - 1).bit_length(), BATCH))
    padded = points[rows % len(points)].astype(np.float32)
    weights = (rows < len(points)).astype(np.float32)
    scale, log_likelihood = run(_fit_around_zero, padded, weights, np.float32(freedom))
    return np.asarray(scale, float), float(log_likelihood)


class _Law(NamedTuple):
    """The likeliest error model, before it is calibrated. ``matrices`` are the scale matrices."""

    slopes: Float[np.ndarray, "6 sizes+1 knots"]
    matrices: Float[np.ndarray, "knots 6 6"]
    freedom: float

    @staticmethod
    def fit(
        design: Design,
        residuals: Residuals,
        errs: Bool[np.ndarray, " 6"],
        freedom: float | None = None,
    ) -> "_Law":
        """Axes that never err, such as a ground robot's height, would pass for light tails."""
        knots, count, _ = residuals.shape
        slopes = np.zeros((6, design.shape[-1], knots))
        matrices = np.tile(_LEAST**2 * np.eye(6), (knots, 1, 1))
        if not errs.any():
            return _Law(slopes, matrices, _FREEDOMS[-1])
        slopes[errs] = _power_law(design[errs], residuals[..., errs])
        standardised = _standardised(slopes, design, residuals)[..., errs]
        if freedom is None:
            some = standardised[-1, :: count // BATCH + 1]
            freedom = max(_FREEDOMS, key=lambda freedom: _student_t(some, freedom)[1])
        # Few windows overstate the correlations.
        shrinkage = 1 + (1e-3 + errs.sum() / count) * np.eye(errs.sum())
        for matrix, points in zip(matrices, standardised):
            scale, _ = _student_t(points, freedom)
            matrix[np.ix_(errs, errs)] = scale @ scale.T * shrinkage
        return _Law(slopes, matrices, freedom)

    def scores(self, design: Design, residuals: Residuals) -> Float[np.ndarray, "windows knots 2"]:
        """What is calibrated: each block's squared Mahalanobis distance."""
        standardised = _standardised(self.slopes, design, residuals)
        scores = []
        for block in BLOCKS:
            part = standardised[..., block]
            scores.append(np.vecdot(part, part @ np.linalg.inv(self.matrices[:, block, block])))
        return np.array(scores).T


def _standardised(slopes: np.ndarray, design: Design, residuals: Residuals) -> Residuals:
    return residuals * np.exp(-design @ slopes).T


def _margin(
    design: Design,
    residuals: Residuals,
    errs: Bool[np.ndarray, " 6"],
    freedom: float,
    folds: Bool[np.ndarray, "windows folds"],
) -> Float[np.ndarray, " 2"]:
    """How much larger the 90% quantile is, at the horizon, on folds that were not fitted to."""
    if folds.shape[1] == 1:
        return np.ones(2)
    ratios = []
    for held in folds.T:
        law = _Law.fit(design[:, ~held], residuals[-1:, ~held], errs, freedom)
        scores = law.scores(design, residuals[-1:])[:, 0]
        ratios.append(scores[held] / conformal_quantile(scores[~held], MASS))
    return conformal_quantile(np.concatenate(ratios), MASS)


def _correlation_root(white: Residuals) -> Float[np.ndarray, "knots knots"]:
    # Each path counts alike, so that the heavy tails do not decide.
    paths = (white / np.sqrt(np.mean(white**2, (0, 2), keepdims=True))).reshape(len(white), -1)
    root = np.linalg.cholesky(paths @ paths.T / paths.shape[1] + 1e-4 * np.eye(len(paths)))
    return root / np.linalg.norm(root, axis=1, keepdims=True)


def fit(
    sizes: Sizes,
    residuals: Float[np.ndarray, "windows knots 6"],
    folds: Bool[np.ndarray, "windows folds"],
) -> ErrorModel:
    """By maximum likelihood; then each block is scaled until its 90% region holds that much."""
    floor = (0.1 * np.median(sizes, 0) + 0.01 * sizes.mean(0) + _LEAST).astype(np.float32)
    design = over_rows(_design, sizes, given=(floor,)).astype(float).swapaxes(0, 1)
    usual = np.abs(residuals).mean(0)
    errs = usual[-1] > _LEAST
    # An error of exactly 0 would have an infinite density.
    noise = (1e-3 * usual + _LEAST) * np.random.default_rng(0).normal(size=residuals.shape)
    residuals = (residuals + noise).swapaxes(0, 1)

    law = _Law.fit(design, residuals, errs)
    shape = np.linalg.cholesky(law.matrices[:, ::-1, ::-1])[:, ::-1, ::-1]
    white = _standardised(law.slopes, design, residuals) @ np.linalg.inv(shape).mT
    correlation = [_correlation_root(white[..., block]) for block in BLOCKS]

    edge = conformal_quantile(law.scores(design, residuals), MASS)
    edge *= _margin(design, residuals, errs, law.freedom, folds)
    quantiles = special.fdtri(_DIMENSIONS, law.freedom, MASS)
    shape = shape * by_axis(np.sqrt(edge / (3 * quantiles[-1])))[..., None]
    arrays = floor, law.slopes, shape, law.freedom, quantiles, correlation
    return ErrorModel(*(np.array(array, np.float32) for array in arrays))
