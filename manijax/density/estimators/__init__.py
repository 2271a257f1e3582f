"""Densities of any shape from a table's rows, with no network: kernels and Student-t mixtures.

These take plain points. ``tables.fit`` makes the same fits, given covariates and a symmetry.
"""

from manijax.density.estimators.binned import binned_kernels
from manijax.density.estimators.kernel_fitting import adaptive_kernels
from manijax.density.estimators.student_fitting import student_mixture

__all__ = ["adaptive_kernels", "binned_kernels", "student_mixture"]
