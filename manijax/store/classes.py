"""The classes that a saved model may name. Loading builds no other."""

from manijax import density, flow, forecast, geometry, nn
from manijax._legacy.forecaster import TwistForecaster
from manijax.density.charts.plain import PlainChart
from manijax.density.charts.product import PoseChart, PowerChart
from manijax.density.charts.sheeted import Adopted
from manijax.forecast.predictor import STORED as FORECASTER_PARTS
from manijax.nn.continuation import Continuation
from manijax.pose.model import STORED as POSE_PARTS
from manijax.tables.model import STORED as TABLE_PARTS

CLASSES = {
    cls.__name__: cls
    for cls in (
        geometry.SE2,
        geometry.SE3,
        geometry.SO,
        geometry.SO3,
        geometry.SPD,
        geometry.ClosedBall,
        geometry.Euclidean,
        geometry.MatrixGroup,
        geometry.Power,
        geometry.Product,
        geometry.Sphere,
        geometry.Stiefel,
        geometry.Torus,
        geometry.TracePSD,
        flow.LearnedProjection,
        density.BallChart,
        density.Bingham,
        density.Bins,
        density.CircularLogistics,
        density.CubeChart,
        density.Distribution,
        density.KernelEstimate,
        density.Logistics,
        density.Mixture,
        density.MixtureSameFamily,
        density.Placed,
        density.Uniform,
        density.ProductChart,
        density.StudentMixture,
        density.StudentT,
        density.Symmetrised,
        density.VonMisesFisher,
        Adopted,
        PlainChart,
        PoseChart,
        PowerChart,
        Continuation,
        nn.IPDF,
        nn.Anchors,
        nn.Category,
        nn.DensityModel,
        nn.Ensemble,
        nn.Features,
        nn.Image,
        nn.LocalDensity,
        nn.Tokens,
        nn.Exponential,
        nn.Projected,
        nn.Readout,
        nn.Transformer,
        nn.Unconstrained,
        forecast.Forecaster,
        *FORECASTER_PARTS,
        *TABLE_PARTS,
        *POSE_PARTS,
        nn.Dinov2,
        nn.ResNet,
        TwistForecaster,
    )
}
# Modules whose every array is saved. Loading only traces these, and draws no first weights.
WHOLLY_SAVED = ("Dinov2", "PoseNetwork", "ResNet")
