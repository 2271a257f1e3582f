"""Sets of points: jitted functions, one module a set, and the small objects that models take."""

from manijax.geometry import psd, quaternion, se2, se3, so3, son, spd, sphere, stiefel, symmetry
from manijax.geometry.charts.protocol import HasChart, chart_of
from manijax.geometry.closed_ball import ClosedBall
from manijax.geometry.coordinates.protocol import HasCoordinates, LocalCoordinates, coordinates_of
from manijax.geometry.euclidean import Euclidean
from manijax.geometry.matrix_group import MatrixGroup
from manijax.geometry.product import Power, Product
from manijax.geometry.protocols import FiniteVolume, GroupAction, LieGroup, Manifold, Projector
from manijax.geometry.psd import TracePSD
from manijax.geometry.retraction import HasRetraction, Retraction, retraction_of
from manijax.geometry.se2 import SE2
from manijax.geometry.se3 import SE3
from manijax.geometry.so3 import SO3
from manijax.geometry.son import SO
from manijax.geometry.spd import SPD
from manijax.geometry.sphere import Sphere
from manijax.geometry.stiefel import Stiefel
from manijax.geometry.torus import Torus

__all__ = [
    "SE2",
    "SE3",
    "SO",
    "SO3",
    "SPD",
    "ClosedBall",
    "Euclidean",
    "FiniteVolume",
    "GroupAction",
    "HasChart",
    "HasCoordinates",
    "HasRetraction",
    "LieGroup",
    "LocalCoordinates",
    "Manifold",
    "MatrixGroup",
    "Power",
    "Product",
    "Projector",
    "Retraction",
    "Sphere",
    "Stiefel",
    "Torus",
    "TracePSD",
    "chart_of",
    "coordinates_of",
    "psd",
    "quaternion",
    "retraction_of",
    "se2",
    "se3",
    "so3",
    "son",
    "spd",
    "sphere",
    "stiefel",
    "symmetry",
]
