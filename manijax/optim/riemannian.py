"""Riemannian gradient descent (Bonnabel 2013) and Adam (Bécigneul and Ganea 2019)."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, PyTree

from manijax._core.arrays import expect
from manijax.geometry import GroupAction, HasRetraction, Projector, Retraction, retraction_of

# ``rule(retraction, descent, first, second, count)`` gives a step at rate 1, and the new moments.
Rule = Callable[[Retraction, PyTree, PyTree, PyTree, Array], tuple[PyTree, PyTree, PyTree]]
# A set is a pytree with no leaves, so a search for sets must stop at one.
Set = Projector | GroupAction | HasRetraction


class State(NamedTuple):
    """The number of steps taken, and for each parameter its two running moments."""

    steps: Array
    moments: list[tuple[PyTree, PyTree]]


def _named(tree: PyTree, is_leaf: Callable[[Any], bool] | None = None) -> list[tuple[str, Any]]:
    leaves = jax.tree.leaves_with_path(tree, is_leaf)
    return [(jax.tree_util.keystr(path, simple=True, separator="/"), leaf) for path, leaf in leaves]


def _assign(manifolds: PyTree, params: PyTree) -> list[Retraction]:
    """For each parameter, the retraction of the set with the longest name that leads to it."""
    named = _named(manifolds, lambda node: isinstance(node, Set | None))
    sets = dict(named)
    unused = {name: manifold for name, manifold in named if manifold is not None}
    found = []
    for name, x in _named(params):
        keys = [key for key in sets if not key or f"{name}/".startswith(f"{key}/")]
        manifold = sets[max(keys, key=len)] if keys else None
        found.append(retraction_of(manifold))
        if manifold is not None:
            expect(manifold.shape, **{f"the parameter {name!r}": x})
        unused = {key: value for key, value in unused.items() if key not in keys}
    if unused and found:
        names = [name for name, _ in _named(params)]
        raise ValueError(f"no parameter is named {next(iter(unused))!r}; there are {names}")
    return found


def _optimiser(
    rate: optax.ScalarOrSchedule, manifolds: PyTree, rule: Rule, adaptive: bool
) -> optax.GradientTransformation:
    def init(params: PyTree) -> State:
        def zeros(retraction: Retraction, x: Array) -> tuple[PyTree, PyTree]:
            first = optax.tree.zeros_like(jax.eval_shape(retraction.descent, x, x))
            return first, retraction.square(first) if adaptive else None

        moments = map(zeros, _assign(manifolds, params), jax.tree.leaves(params))
        return State(jnp.zeros((), jnp.int32), list(moments))

    def update(gradients: PyTree, state: Any, params: PyTree = None) -> tuple[PyTree, State]:
        if params is None:
            raise ValueError(
                "a Riemannian optimiser needs the parameters: update(g, state, params)"
            )
        size = rate(state.steps) if callable(rate) else rate
        count = optax.safe_increment(state.steps)
        leaves, structure = jax.tree.flatten(gradients)
        given = _assign(manifolds, params), jax.tree.leaves(params), leaves, state.moments
        changes = []
        moments = []
        for retraction, x, gradient, old in zip(*given, strict=True):
            descent = retraction.descent(x, gradient)
            step, first, second = rule(retraction, descent, old[0], old[1], count)
            change = retraction.change(x, optax.tree.cast_like(optax.tree.scale(size, step), step))
            changes.append(change)
            moments.append((retraction.carry(x + change, first), second))
        return jax.tree.unflatten(structure, changes), State(count, moments)

    return optax.GradientTransformation(init, update)


def riemannian_sgd(
    learning_rate: optax.ScalarOrSchedule, manifolds: PyTree, momentum: float = 0.0
) -> optax.GradientTransformation:
    """Gradient descent that keeps each parameter on its set.

    Its updates lead from one point of a set to another, so it must come last in an
    ``optax.chain``, and the parameters must start on their sets.

    Args:
        learning_rate: a number, or an optax schedule.
        manifolds: one set for all parameters, or sets by name, as in ``{"pose": SE3()}`` or
            ``{"head": {"frame": Stiefel(8, 3)}}``. A parameter may hold a batch of points. One
            that is not named is ordinary, and moves as with ``optax.sgd``.
        momentum: the share of each step that is added to the next.
    """

    def rule(
        _: Retraction, descent: PyTree, first: PyTree, *__: Any
    ) -> tuple[PyTree, PyTree, None]:
        first = optax.tree.add_scale(descent, momentum, first)
        return first, first, None

    return _optimiser(learning_rate, manifolds, rule, adaptive=False)


def riemannian_adam(
    learning_rate: optax.ScalarOrSchedule,
    manifolds: PyTree,
    b1: float = 0.9,
    b2: float = 0.999,
    eps: float = 1e-8,
) -> optax.GradientTransformation:
    """Adam that keeps each parameter on its set. See `riemannian_sgd` for ``manifolds``.

    A point of a set has one second moment, so its steps do not depend on the choice of axes.
    Ordinary parameters move as with ``optax.adam``.
    """

    def rule(
        retraction: Retraction, descent: PyTree, first: PyTree, second: PyTree, count: Array
    ) -> tuple[PyTree, PyTree, PyTree]:
        first = optax.tree.update_moment(descent, first, b1, 1)
        second = optax.tree.update_moment(retraction.square(descent), second, b2, 1)
        means = (optax.tree.bias_correction(*pair, count) for pair in ((first, b1), (second, b2)))
        return jax.tree.map(lambda m, v: m / (jnp.sqrt(v) + eps), *means), first, second

    return _optimiser(learning_rate, manifolds, rule, adaptive=True)
