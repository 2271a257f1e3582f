"""Differential equations whose solutions stay on a set."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from manijax._core.arrays import expect
from manijax.flow.stepping import Field, Solver, Time, check, march, stepper
from manijax.geometry import GroupAction, Manifold, Projector
from manijax.geometry.protocols import Points


def solve(
    field: Field,
    x: Points,
    manifold: Manifold,
    *,
    t0: ArrayLike = 0.0,
    t1: ArrayLike = 1.0,
    steps: int = 100,
    solver: Solver = "heun",
    path: bool = False,
) -> Points:
    """Integrate ``dx/dt = project_tangent(x, field(x, t))`` from ``x``, which may be a batch.

    The field sees only points of the set, and each step ends with a projection. The solver keeps
    its order (1, 2, 2, 3 and 5) away from a boundary, and has order 1 at least on one. An Euler
    step is a projected layer. With ``path``, all ``steps + 1`` points come back, on a first axis.
    """
    check(solver, steps)
    if not (isinstance(manifold, Projector) and hasattr(manifold, "project_tangent")):
        raise TypeError(f"solve needs `project` and `project_tangent`, which {manifold!r} lacks")
    expect(manifold.shape, x=x)

    def velocity(y: Points, t: Time) -> Points:
        y = manifold.project(y)
        v = jnp.asarray(field(y, t), y.dtype)
        expect(manifold.shape, velocity=v)
        # A cone is one-sided, so it must be given the direction that the point really moves in.
        sign = jnp.where(jnp.less(t1, t0), -1, 1).astype(y.dtype)
        return sign * manifold.project_tangent(y, sign * v)

    ambient = stepper(velocity, solver)
    step = jax.checkpoint(lambda *a: manifold.project(ambient(*a)), prevent_cse=False)
    return march(step, x, t0, t1, steps, path)


def solve_exponential(
    field: Field,
    x: Points,
    action: GroupAction,
    *,
    t0: ArrayLike = 0.0,
    t1: ArrayLike = 1.0,
    steps: int = 100,
    order: int = 2,
    path: bool = False,
) -> Points:
    """Integrate ``dx/dt = hat(field(x, t)) @ x``, where the field gives algebra coefficients.

    Order 1 is the exponential layer, 2 the midpoint rule, and 4 the commutator-free method of
    Celledoni, Marthinsen and Owren (2003). A set that has ``project`` is cleared of rounding
    after each step.
    """
    if order not in (1, 2, 4):
        raise ValueError(f"order must be 1, 2 or 4, got {order!r}")
    if not isinstance(action, GroupAction):
        raise TypeError(f"solve_exponential needs `exp_step`, which {action!r} lacks")
    expect(action.shape, x=x)

    def advance(x: Points, start: Time, end: Time) -> Points:
        h = end - start

        def move(y: Points, c: Array) -> Points:
            return action.exp_step(y, jnp.asarray(c, x.dtype), h)

        k1 = field(x, start)
        if order == 1:
            return move(x, k1)
        halfway = move(x, k1 / 2)
        k2 = field(halfway, start + h / 2)
        if order == 2:
            return move(x, k2)
        k3 = field(move(x, k2 / 2), start + h / 2)
        k4 = field(move(halfway, k3 - k1 / 2), end)
        middle = 2 * (k2 + k3)
        return move(move(x, (3 * k1 + middle - k4) / 12), (3 * k4 + middle - k1) / 12)

    def step(x: Points, start: Time, end: Time) -> Points:
        x = advance(x, start, end)
        return action.project(x) if isinstance(action, Projector) else x

    return march(jax.checkpoint(step, prevent_cse=False), x, t0, t1, steps, path)
