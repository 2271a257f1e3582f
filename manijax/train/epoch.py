"""One epoch as a pure function: the steps, validation, the schedule and the best weights.

It makes no decision on the host, so ``vmap`` trains many models at once.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from manijax.train.batches import count_rows, take, with_next
from manijax.train.config import Config
from manijax.train.devices import keep_replicated, spread

Loss = Callable[[Any, Any, Any], Float[Array, ""]]


class State(NamedTuple):
    params: PyTree
    optimiser: optax.OptState
    epoch: Array
    best_params: PyTree
    best_loss: Array
    best_epoch: Array
    # The plateau schedule's multiplier, its reference loss, and the epochs since that improved.
    factor: Array
    plateau_loss: Array
    stale: Array
    stopped: Array


class Report(NamedTuple):
    train_loss: Array
    valid_loss: Array
    learning_rate: Array


def _choose(condition: Array, new: PyTree, old: PyTree) -> PyTree:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), new, old)


@dataclass(frozen=True)
class Epoch:
    """``merge(params, frozen)`` rebuilds the model. ``draw(key)``, if given, makes the batches."""

    config: Config
    merge: Callable[[PyTree, PyTree], Any]
    loss: Loss
    valid_loss: Loss
    draw: Callable[[PRNGKeyArray], PyTree] | None

    @property
    def _optimiser(self) -> optax.GradientTransformation:
        # On one flat vector, the update is a few loops and not a few for each array.
        adamw = optax.adamw(1.0, weight_decay=self.config.weight_decay)
        return optax.flatten(optax.chain(optax.clip_by_global_norm(self.config.clip_norm), adamw))

    def start(self, params: PyTree) -> State:
        zero, worst = jnp.zeros((), jnp.int32), jnp.full((), jnp.inf, float)
        return State(
            params=params,
            optimiser=self._optimiser.init(params),
            epoch=zero,
            best_params=params,
            best_loss=worst,
            best_epoch=zero - 1,
            factor=jnp.ones((), float),
            plateau_loss=worst,
            stale=zero,
            stopped=jnp.zeros((), bool),
        )

    def _rows(self, key: PRNGKeyArray, rows: int) -> Array:
        size = min(self.config.batch_size, rows)
        if self.config.steps_per_epoch:
            return jax.random.randint(key, (self.config.steps_per_epoch, size), 0, rows)
        return jax.random.permutation(key, rows)[: rows - rows % size].reshape(-1, size)

    def _rates(self, state: State, steps: int) -> Float[Array, " steps"]:
        if self.config.schedule == "plateau":
            return jnp.full(steps, self.config.learning_rate * state.factor)
        done = (state.epoch + (jnp.arange(steps) + 0.5) / steps) / self.config.epochs
        shape = jnp.minimum(done / 0.03, (1 + jnp.cos(jnp.pi * done)) / 2)
        return self.config.learning_rate * shape

    def _validate(self, model: Any, valid: PyTree) -> Float[Array, ""]:
        def mean(chosen: Array) -> Array:
            return self.valid_loss(model, spread(take(valid, chosen)), None)

        rows = count_rows(valid)
        # With no gradient to hold, a few batches fit where one training step does.
        most = min(4 * self.config.batch_size, rows)
        # A size that leaves no rows over saves compiling the model for those.
        size = next((n for n in range(most, most // 8, -1) if rows % n == 0), most)
        whole = rows - rows % size
        total = size * lax.map(mean, with_next(jnp.arange(whole).reshape(-1, size))).sum()
        if rows > whole:
            total += (rows - whole) * mean(with_next(jnp.arange(whole, rows)[None])[0])
        return total / rows

    def _judge(self, state: State, loss: Array) -> State:
        better = loss < state.best_loss
        best_epoch = jnp.where(better, state.epoch, state.best_epoch)
        # Relative to the loss's size, so that negative losses plateau as positive ones do.
        gain = loss + 1e-4 * jnp.abs(loss) < state.plateau_loss
        stale = jnp.where(gain, 0, state.stale + 1)
        cut = stale > self.config.plateau_patience
        return state._replace(
            epoch=state.epoch + 1,
            best_params=_choose(better, state.params, state.best_params),
            best_loss=jnp.where(better, loss, state.best_loss),
            best_epoch=best_epoch,
            factor=jnp.where(cut, state.factor * self.config.plateau_factor, state.factor),
            plateau_loss=jnp.where(gain, loss, state.plateau_loss),
            stale=jnp.where(cut, 0, stale),
            stopped=jnp.isnan(loss)
            | (state.epoch - best_epoch >= (self.config.patience or jnp.inf)),
        )

    def __call__(
        self, state: State, frozen: PyTree, data: PyTree, valid: PyTree
    ) -> tuple[State, Report]:
        key = jax.random.fold_in(jax.random.key(self.config.seed), state.epoch)
        order_key, step_key = jax.random.split(key)
        rows = None if self.draw else with_next(self._rows(order_key, count_rows(data)))
        steps = (self.config.steps_per_epoch or 1) if rows is None else len(rows)
        rates = self._rates(state, steps)

        def step(carry: tuple[PyTree, Any], inputs: tuple[Array, ...]) -> tuple[Any, Array]:
            (params, optimiser), (chosen, keys, rate) = carry, inputs
            batch = spread(self.draw(keys[0]) if self.draw else take(data, chosen))
            value, gradient = jax.value_and_grad(
                lambda params: self.loss(self.merge(params, frozen), batch, keys[1])
            )(params)
            updates, optimiser = self._optimiser.update(gradient, optimiser, params)
            params = jax.tree.map(lambda p, u: (p + rate * u).astype(p.dtype), params, updates)
            return keep_replicated((params, optimiser)), value

        inputs: Any = rows, jax.random.split(step_key, (steps, 2)), rates
        (params, optimiser), losses = lax.scan(step, (state.params, state.optimiser), inputs)
        train_loss = losses.mean().astype(float)
        loss = train_loss if valid is None else self._validate(self.merge(params, frozen), valid)
        finite = jnp.stack([jnp.isfinite(p).all() for p in jax.tree.leaves(params)]).all()
        loss = jnp.where(finite & jnp.isfinite(train_loss), loss.astype(float), jnp.nan)
        new = self._judge(state._replace(params=params, optimiser=optimiser), loss)
        report = Report(train_loss, loss, rates[-1])
        return keep_replicated((_choose(state.stopped, state, new), report))
