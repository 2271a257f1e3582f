"""Optax transformations for parameters that lie on manifolds, beside ordinary ones."""

from manijax.optim.riemannian import riemannian_adam, riemannian_sgd

__all__ = ["riemannian_adam", "riemannian_sgd"]
