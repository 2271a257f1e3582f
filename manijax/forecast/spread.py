"""How large a forecast's errors are: a Student-t on the whole pose, fitted to held-out errors.

The log of its scale on each axis is linear in the logs of how fast and how rough the motion is.
So it is a power law, and carries over to calmer and wilder motion than it was fitted to.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float
from scipy import special

from manijax.data.windows import Moves, Window
from manijax.forecast.arrays import BLOCKS, by_axis, lengths, root_mean_square

MASS = 0.9
# Above 2, so that there is a covariance.
_FREEDOMS = np.array([2.5, 3, 3.5, 4, 5, 6, 8, 11, 16, 30])
_SHAPES = np.linspace(1, 3, 9)
# In metres and radians: about what float32 resolves.
_LEAST = 1e-7
Sizes = Float[Any, "windows 6 sizes"]


def motion_sizes(window: Window) -> Sizes:
    """For each axis: the velocity and its first two differences, over the window and just now."""
    xp, series, sizes = window.velocity.__array_namespace__(), window.velocity, []
    for _ in range(3):
        sizes += [root_mean_square(series), root_mean_square(series[:, :2])]
        series = series[:, :-1] - series[:, 1:]
    return xp.stack(sizes, axis=-1)


def _sizes(window: Window, move: Float[Any, "windows 6"], scatter: Any) -> Sizes:
    """What each axis's scale depends on: its own motion, its block's, and the other block's."""
    xp = move.__array_namespace__()
    own = xp.concat([motion_sizes(window), xp.stack([xp.abs(move), scatter], axis=-1)], axis=-1)
    blocks = lengths(own.mT)
    other = by_axis(blocks[:, [0, 2], ::-1])
    return xp.concat([own[..., [0, 2, 4, 6, 7]], by_axis(blocks).mT, other.mT], axis=-1)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Spread:
    """Attributes:
    floor: added to each size, so that a body at rest stays in range.
    slopes: from the sizes' logs, and a constant, to the log of each axis's scale.
    shape: what those scales multiply the rows of. The rotation's rows are 0 in the first three
        columns, so its own scale is the last 3×3 block.
    quantiles: of the squared distance over the scale matrix's trace, for errors that fill 1 to 3
        dimensions.
    links: for each block, a square root of the correlation between the errors at the knots.
    """

    floor: Float[Any, "6 sizes"]
    slopes: Float[Any, "6 sizes+1 knots"]
    shape: Float[Any, "knots 6 6"]
    freedom: Float[Any, ""]
    quantiles: Float[Any, " shapes"]
    links: Float[Any, "2 knots knots"]

    def scale(self, window: Window, move: Any, scatter: Any) -> Float[Any, "windows knots 6 6"]:
        """``move`` is the farthest forecast, and ``scatter`` how much its parts disagree."""
        xp = move.__array_namespace__()
        logs = (_design(_sizes(window, move, scatter), self.floor)[..., None] * self.slopes).sum(2)
        return xp.exp(xp.clip(logs, -20, 15)).mT[..., None] * self.shape

    @property
    def edge(self) -> Float[Any, ""]:
        """The length, in scales, within which 90% of a block lies."""
        return (3 * self.quantiles[-1]) ** 0.5

    def reach(self, scale: Float[Any, "*batch 6 6"]) -> Float[Any, "*batch 2"]:
        """The radius of the ball that holds 90% of each block, to about 1%.

        A sum of squares with unequal weights is close to a chi-square with as many degrees of
        freedom as match its mean and variance (Satterthwaite).
        """
        xp, rows = scale.__array_namespace__(), scale.reshape(*scale.shape[:-2], 2, 3, 6)
        trace = (rows * rows).sum((-2, -1))
        rows = rows / xp.sqrt(trace)[..., None, None]
        filled = 1 / ((rows[..., None, :] * rows[..., None, :, :]).sum(-1) ** 2).sum((-2, -1))
        return xp.sqrt(trace * xp.interp(filled, _SHAPES.astype(np.float32), self.quantiles))


def _design(sizes: Sizes, floor: Any) -> Float[Any, "windows 6 sizes+1"]:
    xp = sizes.__array_namespace__()
    return xp.concat([xp.log1p(sizes / floor), xp.ones_like(sizes[..., :1])], axis=-1)


def _log_student(square: np.ndarray, freedom: Any, dim: int) -> np.ndarray:
    """The log-density at unit scale."""
    peak = special.gammaln((freedom + dim) / 2) - special.gammaln(freedom / 2)
    return (
        peak - dim / 2 * np.log(freedom * np.pi) - (freedom + dim) / 2 * np.log1p(square / freedom)
    )


def judged(
    errors: Float[np.ndarray, "windows d"], scale: Float[np.ndarray, "windows d d"], freedom: float
) -> tuple[Float[np.ndarray, " windows"], Float[np.ndarray, " windows"]]:
    """The log-density on SO(3) or SE(3), and the mass of the ellipsoid that reaches each error."""
    scale, dim = scale.astype(float), errors.shape[-1]
    square = np.sum(np.linalg.solve(scale, errors[..., None]) ** 2, (-2, -1))
    stretch = np.log(8) + 2 * np.log1p(np.sum(errors[:, -3:] ** 2, -1) / 4)
    log_density = _log_student(square, freedom, dim) - np.linalg.slogdet(scale)[1] + stretch
    return log_density, special.fdtr(dim, freedom, square / dim)


def _most_likely(
    design: Float[np.ndarray, "d windows n"], errors: Float[np.ndarray, "knots windows d"]
) -> tuple[np.ndarray, np.ndarray, float]:
    """The slopes, the scale matrices and the freedom, by scoring and expectation-maximisation."""
    (_, count, dim), freedom = errors.shape, 4.0
    middle = design.mean(1, keepdims=True)
    middle[..., -1] = 0
    design = design - middle
    # Windows overlap, so they are fewer than they seem. One penalty shares a slope among like
    # sizes. The other draws the slopes' sum to 1: twice the motion, twice the error.
    varies = 1.0 * (design.std(1) > 1e-3)[..., None]
    penalty = (0.1 + 3 / count) * np.diag(np.arange(design.shape[-1]) < design.shape[-1] - 1)
    penalty, target = penalty + 3 * varies @ varies.mT, 3 * varies
    inverse = np.linalg.inv(design.mT @ design / count + penalty)
    slopes = inverse @ (design.mT @ np.log(np.abs(errors)).T / count + target)
    trust = np.ones((*errors.shape[:2], 1))
    for _ in range(10):
        even = errors * np.exp(-design @ slopes).T
        moments = (trust * even).mT @ even / trust.sum(1, keepdims=True)
        moments *= 1 + (1e-3 + dim / count) * np.eye(dim)
        precision = np.linalg.inv(moments)
        shares = even * (even @ precision)
        square = shares.sum(-1, keepdims=True)
        some = square[-1, :: count // 1000 + 1]
        freedom = _FREEDOMS[_log_student(some, _FREEDOMS, dim).mean(0).argmax()]
        trust = (freedom + dim) / (freedom + square)
        pull = (trust * shares).T
        gradient = design.mT @ (pull - pull.mean(1, keepdims=True)) / count
        curvature = 1 + np.einsum("kii,kii->ik", moments, precision)[:, None]
        fitted, slopes = (
            slopes,
            slopes + inverse @ (gradient + target - penalty @ slopes) / curvature,
        )
    fitted[:, -1] -= (middle @ fitted)[:, 0]
    return fitted, moments, float(freedom)


class _Law(NamedTuple):
    """The likeliest spread, before it is calibrated."""

    slopes: Float[np.ndarray, "6 n knots"]
    moments: Float[np.ndarray, "knots 6 6"]
    freedom: float

    @staticmethod
    def of(design: np.ndarray, errors: np.ndarray, errs: Bool[np.ndarray, " 6"]) -> "_Law":
        """Axes that never err, such as a ground robot's height, would pass for light tails."""
        knots = len(errors)
        slopes, freedom = np.zeros((6, design.shape[-1], knots)), _FREEDOMS[-1]
        moments = np.tile(_LEAST**2 * np.eye(6), (knots, 1, 1))
        if errs.any():
            slopes[errs], found, freedom = _most_likely(design[errs], errors[..., errs])
            moments[np.ix_(np.arange(knots), errs, errs)] = found
        return _Law(slopes, moments, freedom)

    def even(self, design: np.ndarray, errors: np.ndarray) -> Float[np.ndarray, "knots windows 6"]:
        return errors * np.exp(-design @ self.slopes).T

    def squares(
        self, design: np.ndarray, errors: np.ndarray
    ) -> Float[np.ndarray, "windows knots 2"]:
        """Each block's squared length, in scales."""
        even = self.even(design, errors)
        pairs = ((even[..., b], np.linalg.inv(self.moments[:, b, b])) for b in BLOCKS)
        return np.array([np.vecdot(part, part @ precision) for part, precision in pairs]).T


def _edge(squares: Float[np.ndarray, "windows ..."]) -> np.ndarray:
    """What a new value stays below, nine times in ten."""
    return np.quantile(squares, min(MASS * (1 + 1 / len(squares)), 1), 0)


def _margin(
    design: np.ndarray,
    errors: np.ndarray,
    errs: np.ndarray,
    folds: Bool[np.ndarray, "windows folds"],
) -> Float[np.ndarray, " 2"]:
    """How much farther the edge lies on a fold that the spread was not fitted to.

    The folds' mean would be too little for half of all recordings, so it is one deviation more.
    """
    if folds.shape[1] == 1:
        return np.ones(2)
    needs = []
    for held in folds.T:
        law = _Law.of(design[:, ~held], errors[-1:, ~held], errs)
        squares = law.squares(design, errors[-1:])[:, 0]
        needs.append(np.log(_edge(squares[held]) / _edge(squares[~held])))
    mean = np.average(needs, 0, folds.sum(0))
    return np.exp(np.maximum(mean + np.sqrt(np.average((needs - mean) ** 2, 0, folds.sum(0))), 0))


def _links(white: Float[np.ndarray, "knots windows 3"]) -> Float[np.ndarray, "knots knots"]:
    # Each path counts alike, so that the heavy tails do not decide.
    paths = (white / np.sqrt(np.mean(white**2, (0, 2), keepdims=True))).reshape(len(white), -1)
    root = np.linalg.cholesky(paths @ paths.T / paths.shape[1] + 1e-4 * np.eye(len(paths)))
    return root / np.linalg.norm(root, axis=1, keepdims=True)


def fit(
    window: Window,
    move: np.ndarray,
    scatter: np.ndarray,
    errors: Moves,
    folds: Bool[np.ndarray, "windows folds"],
) -> Spread:
    """By maximum likelihood; then each block is scaled until its 90% region holds that much."""
    sizes = _sizes(window, move, scatter)
    floor = (0.1 * np.median(sizes, 0) + 0.01 * sizes.mean(0) + _LEAST).astype(np.float32)
    design = _design(sizes, floor).astype(float).swapaxes(0, 1)
    usual = np.abs(errors).mean(0)
    # An error of exactly 0 would have an infinite density.
    noise = (1e-3 * usual + _LEAST) * np.random.default_rng(0).normal(size=errors.shape)
    errors, errs = (errors + noise).swapaxes(0, 1), usual[-1] > _LEAST

    law = _Law.of(design, errors, errs)
    shape = np.linalg.cholesky(law.moments[:, ::-1, ::-1])[:, ::-1, ::-1]
    white = law.even(design, errors) @ np.linalg.inv(shape).mT
    links = [_links(white[..., block]) for block in BLOCKS]
    edge = _edge(law.squares(design, errors)) * _margin(design, errors, errs, folds)
    shape = shape * by_axis(np.sqrt(edge / (3 * special.fdtri(3, law.freedom, MASS))))[..., None]
    quantiles = special.fdtri(_SHAPES, law.freedom, MASS)
    arrays = floor, law.slopes, shape, law.freedom, quantiles, links
    return Spread(*(np.array(array, np.float32) for array in arrays))
