"""A Student-t around each predicted pose, and what is read from it. It lives within one `jit`."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from manijax.density import Density, StudentT, student_t
from manijax.forecast.error_model import MASS, ErrorModel
from manijax.forecast.relative_poses import COORDINATES, Poses, block_norms
from manijax.geometry import SE3, SO3, Euclidean, se3

# In motion, and at rest: on each block's radius, then on each block's scale. If the errors change
# shape, a ball and an ellipsoid need different factors to hold 90%.
Factors = Float[Any, "#windows 2 #times 4"]
NO_FACTORS = np.ones((1, 2, 1, 4), np.float32)


def rotation_density(poses: Poses, scale: Float[Array, "*batch 6 6"], freedom: Array) -> StudentT:
    """The marginal of a Student-t of poses, whose scale is upper triangular."""
    return StudentT(poses[..., :3, :3], scale[..., 3:, 3:], freedom, SO3())


@dataclass(frozen=True)
class Prediction:
    """Forecasts of a batch of windows at several times, relative to the present pose.

    Attributes:
        radii: for each block, the length within which 90% of its coordinates lie.
        knot_weights: each time's weight on each knot.
        positions: false if the model has never seen a position, and cannot say how sure it is.
    """

    poses: Float[Array, "windows times 4 4"]
    scale: Float[Array, "windows times 6 6"]
    radii: Float[Array, "windows times 2"]
    unfamiliar: Bool[Array, " windows"]
    errors: ErrorModel
    knot_weights: Float[Array, "times knots"]
    positions: bool

    def uncertainty(self) -> dict[str, Array]:
        """The fields of a `Forecast`, at each time."""
        freedom = self.errors.freedom
        covariance = self.scale @ self.scale.mT * (freedom / (freedom - 2))
        radius_m = self.radii[..., 0]
        if not self.positions:
            covariance = covariance.at[..., :3, :].set(jnp.nan).at[..., :3].set(jnp.nan)
            radius_m = jnp.full_like(radius_m, jnp.nan)
        radius_deg = jnp.degrees(2 * jnp.arctan(self.radii[..., 1] / 2))
        return {"radius_deg": radius_deg, "radius_m": radius_m, "covariance": covariance}

    def density(self, present: Float[Array, "4 4"]) -> Density:
        """For the first window and time, in the world where the present pose is ``present``."""
        centre = se3.compose(present, self.poses[0, 0])
        return StudentT(centre, self.scale[0, 0], self.errors.freedom, SE3())

    def paths(self, key: PRNGKeyArray, count: int) -> Float[Array, "windows times count 4 4"]:
        """A path is one draw of a Student-t over all its times, whose errors are correlated.

        Each time's marginal is then exactly its own density.
        """
        root = self.knot_weights @ self.errors.correlation
        root /= jnp.linalg.norm(root, axis=-1, keepdims=True)
        # The same correlation, from no more draws than there are times.
        root = jnp.linalg.qr(root.mT, mode="r").mT
        ones = jnp.ones(6 * root.shape[-1], root.dtype)
        unit = StudentT(0 * ones, ones, self.errors.freedom, Euclidean(len(ones)), diagonal=True)
        windows, times = self.poses.shape[:2]
        draws = unit.sample(key, (windows, count)).reshape(windows, count, -1, 2, 3)
        white = jnp.einsum("btd,wcdbi->wtcbi", root, draws).reshape(windows, times, count, 6)
        return COORDINATES.shift(self.poses[:, :, None], white @ self.scale.mT)

    def error_ratios(self, true: Poses) -> Float[Array, "windows times 4"]:
        """The errors in units of each block's radius, then of its ellipsoid."""
        residuals = COORDINATES.offset(self.poses, true)
        rows = self.scale.reshape(*self.radii.shape, 3, 6)
        scales = jnp.linalg.cholesky(rows @ rows.mT)
        blocks = StudentT(jnp.zeros(3, rows.dtype), scales, self.errors.freedom, Euclidean(3))
        squares = blocks.squared_distance(residuals.reshape(*self.radii.shape, 3))
        balls = block_norms(residuals) / self.radii
        return jnp.dstack([balls, jnp.sqrt(squares / self.errors.edge)])

    def scores(self, true: Float[Array, "windows 4 4"]) -> dict[str, Array]:
        """At the last time. ``mass`` is that of the rotation's region that just holds the truth."""
        poses = self.poses[:, -1]
        scale = self.scale[:, -1]
        freedom = self.errors.freedom
        rotation = rotation_density(poses, scale, freedom)
        mass = student_t.mass_within(rotation.squared_distance(true[:, :3, :3]), freedom, 3)
        inside = block_norms(COORDINATES.offset(poses, true)) <= self.radii[:, -1]
        scores = {
            "log_likelihood": rotation.log_prob(true[:, :3, :3]),
            "mass": mass,
            "coverage_90": mass <= MASS,
            "radius_coverage_90": inside[:, 1],
        }
        if self.positions:
            whole = StudentT(poses, scale, freedom, SE3())
            mass = student_t.mass_within(whole.squared_distance(true), freedom, 6)
            scores["position_coverage_90"] = inside[:, 0]
            scores["pose_log_likelihood"] = whole.log_prob(true)
            scores["pose_coverage_90"] = mass <= MASS
        return scores
