"""The laws of any function of batches of items, under JAX's transformations."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AbstractMesh, AxisType, Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array

from manijax._core.compiler import QUICK
from manijax.testing.laws import require

# The step of the finite differences.
STEP = 1e-4
_GATHERS = re.compile("all-gather|all-to-all|collective-permute")
_GRID = PartitionSpec("rows", "columns")


class Curve(NamedTuple):
    """A batch of points in float64, with those one `STEP` behind and ahead."""

    behind: np.ndarray
    here: np.ndarray
    ahead: np.ndarray

    @classmethod
    def line(cls, x: np.ndarray, velocity: np.ndarray) -> "Curve":
        return cls(*(x + t * velocity.astype(float) for t in (-STEP, 0, STEP)))

    def derivatives(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of orders 0, 1 and 2."""
        slope = (self.ahead - self.behind) / (2 * STEP)
        return self.here, slope, (self.ahead - 2 * self.here + self.behind) / STEP**2


@contextlib.contextmanager
def obeying(law: str) -> Iterator[None]:
    """Report any error as a breach of ``law``."""
    try:
        yield
    except Exception as error:
        raise AssertionError(f"{law}: {error}") from error


class Differentiated:
    """A method, mapped by ``vmap`` and differentiated twice along curves, and compiled once.

    An ``owner`` that is a pytree passes through ``jit`` as an ordinary argument.
    """

    def __init__(self, name: str, owner: Any, tolerance: float) -> None:
        self.name = name
        self.owner = owner
        self.tolerance = tolerance

        def call(owner: Any, *items: Array) -> Array:
            return getattr(owner, name)(*items)

        def measure(owner: Any, weights: Array, jets: list[Any]) -> list[Array]:
            def along(t: Array) -> Array:
                items = (x + t * v + t * t / 2 * a for x, v, a in jets)
                return jnp.sum(weights * call(owner, *items))

            zero = jnp.zeros((), weights.dtype)
            return jax.tree.leaves(jax.jvp(jax.value_and_grad(along), (zero,), (zero + 1,)))

        def mapped(owner: Any, *arguments: Any) -> list[Array]:
            return jax.vmap(functools.partial(measure, owner))(*arguments)

        static = 0 if jax.tree_util.all_leaves([owner]) else ()
        self._call = jax.jit(call, static_argnums=static, compiler_options=QUICK)
        self._measure = jax.jit(mapped, static_argnums=static, compiler_options=QUICK)

    def exactly(self, *curves: Curve) -> Curve:
        """The method along the curves, in float64."""
        with jax.enable_x64():
            results = [np.asarray(self._call(self.owner, *points)) for points in zip(*curves)]
        require(results[0].dtype == np.float64, f"{self.name} must keep float64 under x64")
        return Curve(*results)

    def measure(self, *curves: Curve) -> list[np.ndarray]:
        """Of a weighted sum for each item: the value, the slope in both modes, and its slope."""
        given = _weights(self.exactly(*curves)), [curve.derivatives() for curve in curves]
        given = jax.tree.map(lambda a: a.astype(jnp.result_type(float)), given)
        with obeying(f"{self.name} must work under jit, vmap and grad"):
            return jax.device_get(self._measure(self.owner, *given))

    def check(self, *curves: Curve, singular: bool = False) -> None:
        """Compare with finite differences. At ``singular`` points, ask only for finite numbers."""
        value, reverse, forward, second = self.measure(*curves)
        finite = np.isfinite([reverse, forward, second]).all()
        require(finite, f"the derivatives of {self.name} must be finite, at 0 and on the set too")
        if singular:
            return
        exact = self.exactly(*curves)
        here, slope, bend = (_total(_weights(exact) * part) for part in exact.derivatives())
        unit = np.abs(slope).mean() + 1e-3 * np.abs(here).mean()
        # At a kink the differences are no derivative.
        smooth = STEP * np.abs(bend) < 0.01 * unit
        differences = f"of {self.name} must match finite differences"
        for got, wanted, slack, law in (
            (value, here, 100, f"{self.name} must give the same under vmap"),
            (forward, slope, 100, f"the derivative {differences}"),
            (reverse, slope, 100, f"the gradient {differences}"),
            (second, bend, 1000, f"the second derivative {differences}"),
        ):
            errors = np.where(smooth, np.abs(got - wanted) / (np.abs(wanted) + unit + 1e-30), 0)
            # A few items may lie near a singularity.
            error = np.quantile(errors, 0.9)
            require(error <= slack * self.tolerance, f"{law}: off by {error:.2g}")


def _weights(curve: Curve) -> np.ndarray:
    return np.random.default_rng(0).normal(size=curve.here.shape)


def _total(a: np.ndarray) -> np.ndarray:
    return a.reshape(len(a), -1).sum(1)


def _on_grid(
    f: Callable[..., Array], batches: tuple[np.ndarray, ...]
) -> tuple[list[np.ndarray], list[PartitionSpec]]:
    """Arguments for a 2×2 mesh. If ``f`` broadcasts, each is shared along one of its axes."""
    first, *others = batches
    if others:
        crossed = [first[:8, None], *(batch[:4] for batch in others)]
        with contextlib.suppress(ValueError, TypeError):
            if jax.eval_shape(f, *crossed).shape[:2] == (8, 4):
                return crossed, [PartitionSpec("rows"), *[PartitionSpec("columns")] * len(others)]
    return [batch[:32].reshape(8, 4, *batch.shape[1:]) for batch in batches], [_GRID] * len(batches)


def _with_gradients(f: Callable[..., Array]) -> Any:
    def both(*arguments: Array) -> list[Array]:
        result, pull = jax.vjp(f, *arguments)
        slopes = pull(jnp.sin(result))
        return [result, *(a for a in slopes if a.dtype != jax.dtypes.float0)]

    return jax.jit(both, compiler_options=QUICK)


def check_sharding(name: str, f: Callable[..., Array], *batches: np.ndarray) -> None:
    """`check_on_mesh` for a function of batches. It takes 32 items."""
    check_on_mesh(name, f, *_on_grid(f, batches), _GRID)


def check_on_mesh(
    name: str,
    f: Callable[..., Array],
    arguments: list[np.ndarray],
    specs: list[PartitionSpec],
    result: PartitionSpec,
    random: bool = False,
) -> None:
    """``f`` and its gradients keep a batch divided on a 2×2 mesh, under each kind of axis.

    With fewer than four devices it is only traced, which finds all but wrong values and gathers.
    A ``random`` function's values are not compared under ``shard_map``, where each device draws.
    """
    devices = np.array(jax.devices()[:4])
    runs = len(devices) == 4
    wanted = jax.device_get(_with_gradients(f)(*arguments)) if runs else []
    for axes in ("automatic axes", "explicit axes", "shard_map")[0 if runs else 1 :]:
        types = (AxisType.Explicit if axes == "explicit axes" else AxisType.Auto,) * 2
        mesh: Any = AbstractMesh((2, 2), tuple(_GRID), types)
        if runs:
            mesh = Mesh(devices.reshape(2, 2), tuple(_GRID), axis_types=types)
        shardings = [NamedSharding(mesh, spec) for spec in specs]
        shapes = [
            jax.ShapeDtypeStruct(a.shape, a.dtype, sharding=s) for a, s in zip(arguments, shardings)
        ]
        law = f"{name} must work on a sharded batch under {axes}"
        with obeying(law), jax.set_mesh(mesh) if runs else jax.sharding.use_abstract_mesh(mesh):
            mapped = jax.shard_map(f, in_specs=tuple(specs), out_specs=result)
            traced = _with_gradients(mapped if axes == "shard_map" else f).trace(*shapes)
            spec = traced.jaxpr.out_avals[0].sharding.spec
            require(
                axes != "explicit axes" or spec[: len(result)] == result[:],
                f"the result has {spec}",
            )
            if runs:
                compiled = traced.lower().compile()
                require(not _GATHERS.search(compiled.as_text()), "it gathers the batch")
                results = compiled(*jax.device_put(arguments, shardings))
                for got, right in zip(results, [] if random and axes == "shard_map" else wanted):
                    np.testing.assert_allclose(got, right, 0, 1e-3 * np.abs(right).max() + 1e-6)
