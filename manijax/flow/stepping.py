"""Fixed steps of diffrax's solvers, in a ``scan``.

``diffeqsolve`` offers forward or reverse mode, one at a time. A scan has both, to any order.
"""

from collections.abc import Callable
from typing import Literal, get_args

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from manijax._core.arrays import at_least
from manijax.geometry.protocols import Points

Time = Float[Array, ""]
Field = Callable[[Points, Time], Array]
Stepper = Callable[[Points, Time, Time], Points]
Solver = Literal["euler", "midpoint", "heun", "bosh3", "tsit5"]
_SOLVERS = get_args(Solver)


def check(solver: Solver, steps: int) -> None:
    at_least(1, steps=steps)
    if solver not in _SOLVERS:
        raise ValueError(f"solver must be one of {', '.join(_SOLVERS)}, got {solver!r}")


def stepper(field: Field, solver: Solver) -> Stepper:
    """One step of ``dx/dt = field(x, t)``, between two times in either order."""
    # Diffrax is slow to import, and every loaded model would wait for it.
    import diffrax

    options = {} if solver == "euler" else {"scan_kind": "bounded"}
    method = getattr(diffrax, solver.capitalize())(**options)

    def step(x: Points, start: Time, end: Time) -> Points:
        # Each step runs from 0 to 1, which makes backward time no special case.
        term = diffrax.ODETerm(lambda s, y, _: (end - start) * field(y, start + s * (end - start)))
        zero = jnp.zeros_like(start)
        one = jnp.ones_like(start)
        state = method.init(term, zero, one, x, None)
        return method.step(term, zero, one, x, None, state, made_jump=True)[0]

    return step


def march(step: Stepper, x: Points, t0: ArrayLike, t1: ArrayLike, steps: int, path: bool) -> Points:
    """The point after equal steps from t0 to t1; if ``path``, all points, on a new first axis."""
    at_least(1, steps=steps)
    x = jnp.asarray(x)
    dtype = jnp.result_type(x, float)
    x = x.astype(jnp.promote_types(dtype, jnp.float32))
    times = jnp.linspace(t0, t1, steps + 1, dtype=x.dtype)

    def advance(x: Points, span: tuple[Time, Time]) -> tuple[Points, Points | None]:
        x = step(x, *span).astype(x.dtype)
        return x, x if path else None

    end, points = lax.scan(advance, x, (times[:-1], times[1:]))
    return (end if points is None else jnp.concatenate([x[None], points])).astype(dtype)
