"""The laws of a density under ``grad``, ``vmap`` and a mesh."""

import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.sharding import PartitionSpec
from jaxtyping import Array, Float

from manijax._core.compiler import QUICK
from manijax.density import Density
from manijax.testing.laws import agree, require
from manijax.testing.transformations import Curve, Differentiated, check_on_mesh, obeying

_ITEMS = 32
_TOLERANCE = 2e-5
_quickly = functools.partial(jax.jit, compiler_options=QUICK)
Amounts = Float[Array, " arrays"]


def _direction(space: Any, a: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A way for an array to change, in which points stay on the set and frames stay orthonormal."""
    noise = random.normal(size=a.shape).astype(a.dtype)
    is_square = a.ndim > 1 and a.shape[-1] == a.shape[-2] > 1
    if is_square and np.allclose(a @ a.mT, np.eye(a.shape[-1]), atol=1e-4):
        return 0.2 * a @ (noise - noise.mT)
    relative = 0.5 * a * noise
    if a.shape[-len(space.shape) :] == space.shape and hasattr(space, "project_tangent"):
        here, moved = (np.max(space.violation(one)) for one in (a, a + relative))
        if here < 1e-4 < moved:
            return 0.3 * np.asarray(space.project_tangent(a, noise))
    return relative


class _Family(NamedTuple):
    """A density, and for each of its arrays a direction to move it in, or None."""

    density: Density
    directions: list[Any]

    @staticmethod
    def of(density: Density) -> "_Family":
        random = np.random.default_rng(0)
        # A model's statistics are measured, and have no gradient.
        parts = jax.tree.leaves(density, lambda part: isinstance(part, nnx.BatchStat))
        directions = []
        for part in parts:
            for a in jax.tree.leaves(part):
                moves = a is part and jnp.issubdtype(jnp.result_type(a), jnp.floating)
                way = _direction(density.manifold, np.asarray(a), random) if moves else None
                directions.append(way)
        return _Family(density, directions)

    def arrays(self) -> Iterator[tuple[str, np.ndarray]]:
        """The name of each array that moves, and the amounts that move it alone."""
        paths = [path for path, _ in jax.tree.leaves_with_path(self.density)]
        for path, way, amounts in zip(paths, self.directions, np.eye(len(paths), dtype="f4")):
            if way is not None:
                yield jax.tree_util.keystr(path).replace(".whole", "")[1:], amounts

    def moved(self, amounts: Amounts) -> Density:
        leaves, structure = jax.tree.flatten(self.density)
        each = enumerate(zip(leaves, self.directions))
        return jax.tree.unflatten(
            structure, [a if v is None else a + amounts[k] * v for k, (a, v) in each]
        )

    def log_prob(self, amounts: Amounts, x: Array) -> Array:
        """Given a row of amounts for each point, each has its own density."""
        if amounts.ndim > 1:
            return jax.vmap(self.log_prob)(amounts, x)
        return self.moved(amounts).log_prob(x)


def _gradients(family: _Family, x: np.ndarray) -> None:
    log_prob = Differentiated("log_prob", family, _TOLERANCE)
    still = np.zeros((len(x), len(family.directions)))
    with obeying("in the point"):
        log_prob.check(Curve.line(still, still), Curve.line(x, np.roll(x, 1, 0) - x))
    for name, amounts in family.arrays():
        with obeying(f"in {name}"):
            log_prob.check(Curve.line(still, still + amounts), Curve.line(x, 0 * x))


def _sample_gradients(family: _Family, key: Array, count: int) -> None:
    """The slope of a mean is the same through the samples as by the score function."""

    @_quickly
    def terms(family: _Family, amounts: Amounts) -> list[Array]:
        zero = jnp.zeros_like(amounts)
        x, dx = jax.jvp(lambda t: family.moved(t).sample(key, (count,)), (zero,), (amounts,))

        def log_prob(t: Array, dt: Array, dx: Array) -> tuple[Array, Array]:
            return jax.jvp(family.log_prob, (t * amounts, x), (dt * amounts, dx))

        # Once with x moving, at two places; and once with the parameters moving.
        given = jnp.array([0, 0.05, 0]), jnp.array([0.0, 0, 1]), jnp.stack([dx, dx, 0 * dx])
        (here, near, _), (slope, near_slope, score) = jax.vmap(log_prob)(*given)
        return [near - here, near_slope - slope, score]

    for name, amounts in family.arrays():
        with obeying("reparameterised samples must have a derivative"):
            gap, gap_slope, score = jax.device_get(terms(family, amounts))
        # A bounded function of the point that resembles the score, so that a fault shows.
        unit = np.median(np.abs(gap)) + 1e-3
        f = np.tanh(gap / unit)
        pathwise = (1 - f * f) * gap_slope / unit
        holds = agree(pathwise[:, None], ((f - f.mean()) * score)[:, None])
        require(holds, f"reparameterised samples must have the right derivative in {name}")


def _require_alike(got: Array, wanted: Array) -> None:
    np.testing.assert_allclose(got, wanted, 1e-3, 1e-3, strict=True)


def _vmap(density: Density, x: Array) -> None:
    family = _Family.of(density)
    batch = density.batch_shape
    amounts = jnp.outer(jnp.array([0, 0.01]), jnp.ones(len(family.directions)))

    def out_of_vmap(family: _Family) -> list[Array]:
        both = jax.vmap(family.moved)(amounts)
        wanted = (2, *batch)
        require(both.batch_shape == wanted, f"got batch_shape {both.batch_shape} for {wanted}")
        shapes = jax.eval_shape(lambda d: (d.sample(jax.random.key(0), (3,)), d.mode()), both)
        require([a.shape for a in shapes] == [(3, 2, *x.shape), (2, *x.shape)], f"got {shapes}")
        return [both.log_prob(x), jax.vmap(family.log_prob, (0, None))(amounts, x)]

    def into_vmap(density: Density) -> list[Array]:
        def score(one: Density, x: Array) -> Array:
            require(one.batch_shape == batch[1:], f"got batch_shape {one.batch_shape} inside")
            return one.log_prob(x)

        return [jax.vmap(score)(density, x), density.log_prob(x)]

    with obeying("a density must come out of vmap as a batch"):
        _require_alike(*_quickly(out_of_vmap)(family))
    if batch:
        with obeying("vmap must map over a density's first batch axis"):
            _require_alike(*_quickly(into_vmap)(density))


def _sharding(density: Density, one: Density, x: np.ndarray) -> None:
    def batch_of(count: int) -> Density:
        return density.take(np.arange(count) % math.prod(density.batch_shape))  # type: ignore[arg-type]

    four, structure = jax.tree.flatten(jax.device_get(_quickly(batch_of, static_argnums=0)(4)))
    eight = jax.tree.leaves(jax.eval_shape(lambda: batch_of(8)))
    # The batch lies along whichever axis of an array grows with it.
    specs = [
        PartitionSpec(*(None if m == n else "columns" for m, n in zip(a.shape, b.shape)))
        for a, b in zip(four, eight)
    ]

    def log_prob(x: Array, *leaves: Array) -> Array:
        return jax.tree.unflatten(structure, leaves).log_prob(x)

    def points(*leaves: Array) -> Array:
        whole = jax.tree.unflatten(structure, leaves)
        fixed = jax.lax.stop_gradient(whole)
        x = (whole if whole.reparameterised else fixed).sample(jax.random.key(0), (2,))
        return x + fixed.mode()

    rows = PartitionSpec("rows")
    columns = PartitionSpec(None, "columns")
    queries = x[:8].reshape(2, 4, *x.shape[1:])
    check_on_mesh("log_prob", log_prob, [queries, *four], [columns, *specs], columns)
    check_on_mesh("log_prob of one density", one.log_prob, [x], [rows], rows)
    check_on_mesh("sample and mode", points, four, specs, columns, random=True)


def check_transformations(density: Density, key: Array, count: int = 4096) -> None:
    """Derivatives are checked for the last density of a batch."""
    batch = density.batch_shape
    last: Any = (-1,) * len(batch)
    every = np.asarray(_quickly(lambda d: d.sample(key, (_ITEMS,)))(density))
    x = every[(slice(None), *last)]
    family = _Family.of(_quickly(lambda d: d[last])(density) if batch else density)
    _gradients(family, x)
    if density.reparameterised:
        _sample_gradients(family, key, count)
    _vmap(density, jnp.asarray(every[0]))
    _sharding(density, jax.device_get(family.density), x)
