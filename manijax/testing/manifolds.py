"""The laws that any set must obey to work with the models."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, ArrayLike

from manijax.geometry import GroupAction, LieGroup, Projector
from manijax.testing.laws import require
from manijax.testing.transformations import Curve, Differentiated, check_sharding

_ITEMS = 32


def check_manifold(manifold: Any, *, seed: int = 0, tolerance: float = 1e-5) -> None:
    """Raise an ``AssertionError`` that names the first law that ``manifold`` breaks.

    It must have ``shape``, ``sample`` and ``violation``. The laws of ``project``,
    ``project_tangent``, ``distance``, ``exp_step``, ``exp``, ``log``, ``compose`` and ``inverse``
    run where it has them.
    Violations must stay within ``tolerance``, and points that should agree within ten times that,
    relative to their size. A set that excludes its own edge says so by ``is_open = True``.

    Those methods (``exp_step`` standing for ``exp``) must also work under ``jit`` and ``vmap``,
    have first and second derivatives that match differences in float64, and keep a batch sharded.
    That last is traced, and where there are four devices it is run.
    """
    missing = [name for name in ("shape", "sample", "violation") if not hasattr(manifold, name)]
    require(not missing, f"a manifold must have {', '.join(missing)}")
    require(type(manifold).__hash__ is not None, "a manifold must be hashable: freeze it")
    laws = _Laws(manifold, seed, tolerance)
    if isinstance(manifold, Projector):
        laws.projection()
    if isinstance(manifold, GroupAction):
        laws.steps()
    if hasattr(manifold, "project_tangent"):
        laws.tangents()
    if hasattr(manifold, "distance"):
        laws.distances()
    if hasattr(manifold, "exp") and hasattr(manifold, "log"):
        laws.logarithm()
    if isinstance(manifold, LieGroup):
        laws.products()


def _flat(x: ArrayLike) -> np.ndarray:
    return np.asarray(x).reshape(_ITEMS, -1)


class _Laws:
    """Every call has one batch size, so that each method is compiled once."""

    def __init__(self, manifold: Any, seed: int, tolerance: float) -> None:
        self.manifold = manifold
        self.tolerance = tolerance
        self.random = np.random.default_rng(seed)
        self.projected: Differentiated | None = None
        self.stepped: Differentiated | None = None
        self.violation = jax.jit(manifold.violation)
        self.x, self.y, again = (
            np.asarray(manifold.sample(jax.random.key(seed + k), (_ITEMS,))) for k in (0, 1, 0)
        )
        require(self.x.shape == (_ITEMS, *manifold.shape), "sample must add batch axes to shape")
        require(np.array_equal(self.x, again), "sample must depend on its key alone")
        self.size = float(np.abs(self.x).max())
        self.batches("violation", manifold.violation, (), self.x)
        self.feasible(self.x, "samples must lie on the set")
        check_sharding("violation", manifold.violation, self.x + 0.1 * self.noise())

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

    def transforms(self, name: str, *batches: np.ndarray) -> Differentiated:
        """Check a method on a mesh, and give what checks its derivatives."""
        check_sharding(name, getattr(self.manifold, name), *batches)
        return Differentiated(name, self.manifold, self.tolerance)

    def line(self, u: np.ndarray) -> Curve:
        return Curve.line(u, (np.abs(u).mean() or 1) * self.normal(u.shape[1:]))

    def on_set(self, x: np.ndarray) -> Curve:
        """A curve through ``x`` within the set, where alone most methods are defined."""
        if self.projected:
            return self.projected.exactly(self.line(x))
        still = Curve.line(x, 0 * x)
        if self.stepped:
            return self.stepped.exactly(still, self.line(0 * self.coefficients()))
        return still

    def coefficients(self) -> np.ndarray:
        return self.normal((self.manifold.algebra_dim,))

    def projection(self) -> None:
        project = jax.jit(self.manifold.project)
        u = self.noise()
        self.batches("project", project, self.manifold.shape, u)
        for scale in (1, 1e-12, 1e12, 0):
            self.feasible(project(scale * u), f"project must land on the set from scale {scale:g}")
        self.close(project(self.x), self.x, "project must leave points of the set alone")
        self.isolates("project", project, u)
        self.projected = self.transforms("project", u)
        self.projected.check(self.line(self.x + 0.2 * u))
        self.projected.check(self.line(self.x))
        self.projected.check(self.line(0 * u), singular=True)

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
        self.transforms("project_tangent", self.x, v).check(self.on_set(self.x), self.line(v))

    def distances(self) -> None:
        self.batches("distance", self.manifold.distance, (), self.x, self.y)
        distance = jax.jit(self.manifold.distance)
        there = distance(self.x, self.y)
        require(np.all(there >= 0) and np.any(there > 0), "distance must be positive")
        self.close(distance(self.y, self.x), there, "distance must be symmetric")
        zero = distance(self.x, self.x)
        require(np.max(zero) <= self.tolerance * np.max(there), "distance to itself must be 0")
        differentiated = self.transforms("distance", self.x, self.y)
        gradient = differentiated.measure(self.line(self.x), Curve.line(self.x, 0 * self.x))[1]
        require(np.all(gradient == 0), "the gradient of a point's distance to itself must be 0")
        differentiated.check(self.on_set(self.x), self.on_set(self.y))

    def steps(self) -> None:
        step = jax.jit(self.manifold.exp_step)
        c = 0.3 * self.coefficients()
        self.batches("exp_step", step, self.manifold.shape, self.x, c)
        moved = step(self.x, c, 1.0)
        self.feasible(moved, "exp_step must stay on the set")
        require(not np.allclose(moved, self.x), "exp_step must move")
        self.close(step(self.x, 0 * c, 1.0), self.x, "a zero step must stay put")
        self.close(step(self.x, 2 * c, 0.5), moved, "dt must scale the coefficients")
        self.close(step(step(self.x, c, 0.25), c, 0.75), moved, "steps along one line must add up")
        self.close(step(moved, c, -1.0), self.x, "a step back must undo a step")
        self.isolates("exp_step", lambda c: step(self.x, c, 1.0), c)
        self.stepped = self.transforms("exp_step", self.x, c)
        self.stepped.check(self.on_set(self.x), self.line(c))
        self.stepped.check(self.on_set(self.x), self.line(0 * c))

    def logarithm(self) -> None:
        exp = jax.jit(self.manifold.exp)
        log = jax.jit(self.manifold.log)
        self.close(exp(log(self.x)), self.x, "exp must undo log")
        c = self.coefficients() / float(self.manifold.algebra_dim) ** 0.5
        for scale in (0, 1e-4, 0.3):
            self.close(log(exp(scale * c)), scale * c, "log must undo exp near the identity")
        exponential = Differentiated("exp", self.manifold, self.tolerance)
        logarithm = self.transforms("log", self.x)
        for line in (self.line(c / 2), self.line(0 * c)):
            logarithm.check(exponential.exactly(line))

    def products(self) -> None:
        group = self.manifold

        @jax.jit
        def sides(x: Array, y: Array, c: Array) -> tuple[Array, Array, Array]:
            undone = group.compose(group.inverse(x), group.compose(x, y))
            return undone, group.compose(group.exp(c), x), group.exp_step(x, c)

        undone, composed, stepped = sides(self.x, self.y, 0.3 * self.coefficients())
        self.close(undone, self.y, "inverse must undo compose")
        self.close(composed, stepped, "compose(exp(c), x) must be exp_step(x, c)")
