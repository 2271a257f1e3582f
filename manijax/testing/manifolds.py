"""The laws that any set must obey to work with the models."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from manijax.geometry import GroupAction, Projector
from manijax.testing.laws import require

_ITEMS = 32


def check_manifold(manifold: Any, *, seed: int = 0, tolerance: float = 1e-5) -> None:
    """Raise an ``AssertionError`` that names the first law that ``manifold`` breaks.

    It must have ``shape``, ``sample`` and ``violation``. The laws of ``project``,
    ``project_tangent``, ``distance``, ``exp_step``, ``exp`` and ``log`` run where it has them.
    Violations must stay within ``tolerance``, and points that should agree within ten times that,
    relative to their size. A set that excludes its own edge says so by ``is_open = True``.
    """
    missing = [name for name in ("shape", "sample", "violation") if not hasattr(manifold, name)]
    require(not missing, f"a manifold must have {', '.join(missing)}")
    require(type(manifold).__hash__ is not None, "a manifold must be hashable: freeze it")
    laws = _Laws(manifold, seed, tolerance)
    if isinstance(manifold, Projector):
        laws.projection()
    if hasattr(manifold, "project_tangent"):
        laws.tangents()
    if hasattr(manifold, "distance"):
        laws.distances()
    if isinstance(manifold, GroupAction):
        laws.steps()
    if hasattr(manifold, "exp") and hasattr(manifold, "log"):
        laws.logarithm()


def _flat(x: ArrayLike) -> np.ndarray:
    return np.asarray(x).reshape(_ITEMS, -1)


class _Laws:
    """Every call has one batch size, so that each method is compiled once."""

    def __init__(self, manifold: Any, seed: int, tolerance: float) -> None:
        self.manifold = manifold
        self.tolerance = tolerance
        self.random = np.random.default_rng(seed)
        self.violation = jax.jit(manifold.violation)
        self.x, self.y, again = (
            np.asarray(manifold.sample(jax.random.key(seed + k), (_ITEMS,))) for k in (0, 1, 0)
        )
        require(self.x.shape == (_ITEMS, *manifold.shape), "sample must add batch axes to shape")
        require(np.array_equal(self.x, again), "sample must depend on its key alone")
        self.size = float(np.abs(self.x).max())
        self.batches("violation", manifold.violation, (), self.x)
        self.feasible(self.x, "samples must lie on the set")

    def normal(self, shape: tuple[int, ...]) -> np.ndarray:
        return self.random.normal(size=(_ITEMS, *shape)).astype(self.x.dtype)

    def noise(self) -> np.ndarray:
        return self.size * self.normal(self.manifold.shape)

    def feasible(self, x: ArrayLike, law: str) -> None:
        worst = np.max(np.asarray(self.violation(x)))
        require(worst <= self.tolerance, f"{law}: the violation is {worst:.2g}")

    def close(self, got: ArrayLike, wanted: ArrayLike, law: str) -> None:
        error = np.abs(_flat(got) - _flat(wanted)).max() / max(self.size, np.abs(wanted).max())
        require(error <= 10 * self.tolerance, f"{law}: off by {error:.2g}")

    def batches(self, name: str, f: Callable[..., Array], out: tuple[int, ...], *args: Any) -> None:
        for batch in ((), (2, 3)):
            given = [jax.ShapeDtypeStruct((*batch, *a.shape[1:]), a.dtype) for a in args]
            result = jax.eval_shape(f, *given)
            require(result.shape == (*batch, *out), f"{name} must keep batch axes {batch}")
            require(result.dtype == self.x.dtype, f"{name} must keep its input's dtype")

    def isolates(self, name: str, f: Callable[[Any], Array], u: np.ndarray) -> None:
        for bad in (np.inf, np.nan):
            spoiled = _flat(u).copy()
            spoiled[0, 0] = bad
            got = _flat(f(spoiled.reshape(u.shape)))
            require(not np.isfinite(got[0]).all(), f"{name} must not hide a non-finite item")
            require(
                np.allclose(got[1:], _flat(f(u))[1:], atol=self.tolerance * self.size),
                f"{name} must keep a non-finite item from the others",
            )

    def derivatives(
        self, name: str, f: Callable[[Any], Array], generic: np.ndarray, *hard: np.ndarray
    ) -> None:
        """Both modes and the second derivative match differences, and are finite at hard points."""
        weights = self.normal(self.manifold.shape)
        direction = self.normal(generic.shape[1:])
        scale = float(np.abs(generic).mean())
        direction *= scale

        @jax.jit
        def measure(u: Array) -> tuple[Array, Array, Array]:
            gradient = jax.grad(lambda u: jnp.sum(f(u) * weights))
            reverse, second = jax.jvp(gradient, (u,), (direction,))
            return jax.jvp(f, (u,), (direction,))[1], reverse, second

        def agree(got: ArrayLike, wanted: np.ndarray, unit: float, law: str) -> None:
            # The median, since a few items may straddle a kink.
            error = np.abs(_flat(got) - _flat(wanted)).max(1)
            require(np.median(error / (np.abs(_flat(wanted)).max(1) + unit)) < 0.01, law)

        h = 0.005
        ahead = generic + h * direction
        behind = generic - h * direction
        forward, reverse, second = measure(generic)
        law = f"the derivative of {name} must match finite differences"
        agree(forward, np.subtract(f(ahead), f(behind)) / (2 * h), 0.1 * self.size, law)
        law = f"forward and reverse mode of {name} must agree"
        along = _flat(forward * weights).sum(1)
        agree(_flat(reverse * direction).sum(1), along, 0.1 * self.size, law)
        law = f"the second derivative of {name} must match finite differences"
        slope = np.subtract(measure(ahead)[1], measure(behind)[1]) / (2 * h)
        agree(second, slope, 0.1 * self.size / scale, law)
        for u in hard:
            require(
                all(np.isfinite(d).all() for d in measure(u)),
                f"the derivatives of {name} must be finite at 0 and on the set",
            )

    def projection(self) -> None:
        project = jax.jit(self.manifold.project)
        u = self.noise()
        self.batches("project", project, self.manifold.shape, u)
        for scale in (1, 1e-12, 1e12, 0):
            self.feasible(project(scale * u), f"project must land on the set from scale {scale:g}")
        self.close(project(self.x), self.x, "project must leave points of the set alone")
        self.isolates("project", project, u)
        self.derivatives("project", project, self.x + 0.2 * u, self.x, 0 * u)

    def tangents(self) -> None:
        tangent = jax.jit(self.manifold.project_tangent)
        v = self.noise()
        x = self.x
        self.batches("project_tangent", tangent, self.manifold.shape, x, v)
        if isinstance(self.manifold, Projector) and not getattr(self.manifold, "is_open", False):
            # Points projected from afar lie on the boundary, if there is one.
            x = np.asarray(self.manifold.project(x + self.noise()))
        t = np.asarray(tangent(x, v))
        self.close(tangent(x, t), t, "project_tangent must leave tangents alone")
        overlap = _flat((v - t) * t).sum(1) / _flat(v * v).sum(1)
        require(np.abs(overlap).max() < 10 * self.tolerance, "project_tangent must be orthogonal")
        h = 1e-3 * self.size / float(np.linalg.norm(_flat(v), axis=1).mean())
        along, across = (np.mean(self.violation(x + h * d)) for d in (t, v))
        require(along <= 0.1 * across + self.tolerance / 10, "tangents must not leave the set")
        if isinstance(self.manifold, Projector):
            moved = (np.asarray(self.manifold.project(x + h * v)) - x) / h
            # Whatever velocity the set allows, the rejected part of v must not point along it.
            gain = _flat((v - t) * moved).sum(1) / _flat(v * v).sum(1)
            require(np.median(gain) < 0.02, "project_tangent must keep all that is tangent")

    def distances(self) -> None:
        self.batches("distance", self.manifold.distance, (), self.x, self.y)

        @jax.jit
        def measure(x: Array, y: Array) -> tuple[Array, Array]:
            value, pull = jax.vjp(lambda x: self.manifold.distance(x, y), x)
            return value, pull(jnp.ones_like(value))[0]

        there, gradient = measure(self.x, self.y)
        require(np.all(there >= 0) and np.any(there > 0), "distance must be positive")
        require(np.isfinite(gradient).all(), "the gradient of distance must be finite")
        self.close(measure(self.y, self.x)[0], there, "distance must be symmetric")
        zero, gradient = measure(self.x, self.x)
        require(np.max(zero) <= self.tolerance * np.max(there), "distance to itself must be 0")
        require(np.all(gradient == 0), "the gradient of a point's distance to itself must be 0")

    def steps(self) -> None:
        step = jax.jit(self.manifold.exp_step)
        c = 0.3 * self.normal((self.manifold.algebra_dim,))
        self.batches("exp_step", step, self.manifold.shape, self.x, c)
        moved = step(self.x, c, 1.0)
        self.feasible(moved, "exp_step must stay on the set")
        require(not np.allclose(moved, self.x), "exp_step must move")
        self.close(step(self.x, 0 * c, 1.0), self.x, "a zero step must stay put")
        self.close(step(self.x, 2 * c, 0.5), moved, "dt must scale the coefficients")
        self.close(step(step(self.x, c, 0.25), c, 0.75), moved, "steps along one line must add up")
        self.close(step(moved, c, -1.0), self.x, "a step back must undo a step")
        self.isolates("exp_step", lambda c: step(self.x, c, 1.0), c)
        self.derivatives("exp_step", lambda c: step(self.x, c, 1.0), c, 0 * c)

    def logarithm(self) -> None:
        exp = jax.jit(self.manifold.exp)
        log = jax.jit(self.manifold.log)
        self.close(exp(log(self.x)), self.x, "exp must undo log")
        c = self.normal((self.manifold.algebra_dim,)) / float(self.manifold.algebra_dim) ** 0.5
        for scale in (0, 1e-4, 0.3):
            self.close(log(exp(scale * c)), scale * c, "log must undo exp near the identity")
