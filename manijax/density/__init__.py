"""Exact densities, in nats. SO(3) has volume π², S² has area 4π, and a circle has length 2π."""

from manijax.density import ball, student_t
from manijax.density.adapters import to_numpyro
from manijax.density.autoregressive import Distribution
from manijax.density.ball import BallChart
from manijax.density.base import Density
from manijax.density.conditionals.bins import Bins
from manijax.density.conditionals.logistics import CircularLogistics, Logistics
from manijax.density.conditionals.protocol import Conditional
from manijax.density.conditionals.students import StudentMixture
from manijax.density.decoder import Decoder
from manijax.density.expectations import entropy, expectation, kl_divergence
from manijax.density.grid import rotation_grid, sphere_grid
from manijax.density.mixture import Mixture
from manijax.density.mixture_same_family import MixtureSameFamily
from manijax.density.placed import Placed
from manijax.density.simple.bingham import Bingham, matrix_fisher
from manijax.density.simple.kernel import KernelEstimate
from manijax.density.simple.student import StudentT
from manijax.density.simple.uniform import Uniform
from manijax.density.simple.von_mises_fisher import VonMisesFisher
from manijax.density.summaries import (
    Modes,
    calibration,
    credible_radius,
    credible_radius_deg,
    highest_density_region,
    modes,
)
from manijax.density.symmetrised import Axisymmetric, Symmetrised
from manijax.geometry.charts.cube import CubeChart
from manijax.geometry.charts.protocol import Chart, Spelling
from manijax.geometry.product import ProductChart

__all__ = [
    "Axisymmetric",
    "BallChart",
    "Bingham",
    "Bins",
    "Chart",
    "CircularLogistics",
    "Conditional",
    "CubeChart",
    "Decoder",
    "Density",
    "Distribution",
    "KernelEstimate",
    "Logistics",
    "Mixture",
    "MixtureSameFamily",
    "Modes",
    "Placed",
    "ProductChart",
    "Spelling",
    "StudentMixture",
    "StudentT",
    "Symmetrised",
    "Uniform",
    "VonMisesFisher",
    "ball",
    "calibration",
    "credible_radius",
    "credible_radius_deg",
    "entropy",
    "expectation",
    "highest_density_region",
    "kl_divergence",
    "matrix_fisher",
    "modes",
    "rotation_grid",
    "sphere_grid",
    "student_t",
    "to_numpyro",
]
