"""Exact densities on SO(3) and S², in nats. SO(3) has volume π², and S² has area 4π."""

from manijax.density import ball
from manijax.density.autoregressive import Distribution
from manijax.density.ball import BallChart
from manijax.density.bins import Bins
from manijax.density.composed import Mixture, Placed
from manijax.density.cube import CubeChart
from manijax.density.grid import rotation_grid, sphere_grid
from manijax.density.logistics import Logistics
from manijax.density.parametric import Bingham, VonMisesFisher, matrix_fisher
from manijax.density.summaries import (
    calibration,
    credible_radius_deg,
    entropy,
    highest_density_region,
    modes,
)

__all__ = [
    "BallChart",
    "Bingham",
    "Bins",
    "CubeChart",
    "Distribution",
    "Logistics",
    "Mixture",
    "Placed",
    "VonMisesFisher",
    "ball",
    "calibration",
    "credible_radius_deg",
    "entropy",
    "highest_density_region",
    "matrix_fisher",
    "modes",
    "rotation_grid",
    "sphere_grid",
]
