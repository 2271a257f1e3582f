"""Differential equations on sets, and a projection that is one."""

from manijax.flow.matching import ray_loss
from manijax.flow.ode import solve, solve_exponential
from manijax.flow.projection import LearnedProjection

__all__ = ["LearnedProjection", "ray_loss", "solve", "solve_exponential"]
