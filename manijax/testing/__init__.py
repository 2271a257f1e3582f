"""The laws that any set, chart, conditional or density must obey to work with the models."""

from manijax.testing.charts import check_chart
from manijax.testing.conditionals import check_conditional
from manijax.testing.densities import check_density
from manijax.testing.manifolds import check_manifold

__all__ = ["check_chart", "check_conditional", "check_density", "check_manifold"]
