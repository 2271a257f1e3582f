"""What a causal model keeps of a sequence, so that one more token costs the same as the last."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from manijax.geometry.protocols import Points
from manijax.nn.block import Block, Memory, Stream
from manijax.nn.point_inputs import LAG
from manijax.nn.positions import RelativeBias
from manijax.nn.timeline import Flags, Timeline, Times


class Recent(NamedTuple):
    """The last few real points of each sequence, which are all that a token's inputs need."""

    points: Points
    real: Flags
    times: Times

    @classmethod
    def empty(cls, batch: int, blank: Points) -> "Recent":
        grid = (batch, LAG + 2)
        points = jnp.broadcast_to(blank, (*grid, *blank.shape))
        return cls(points, jnp.zeros(grid, bool), jnp.zeros(grid, blank.dtype))

    def then(self, point: Points, time: Float[Array, " batch"]) -> "Recent":
        newest = point, jnp.ones(time.shape, bool), time
        return Recent(*(jnp.hstack([old[:, 1:], new[:, None]]) for old, new in zip(self, newest)))

    def within(self, whole: Timeline) -> tuple[Points, Timeline]:
        return self.points, whole._replace(real=self.real, times=self.times)


class Cache(NamedTuple):
    """Each block's keys and values for the tokens in its window, in a ring."""

    memories: list[Memory]
    times: Float[Array, "batch slots"]
    count: Int[Array, " batch"]  # type: ignore[assignment]

    @classmethod
    def empty(
        cls, blocks: Sequence[Block], times: Float[Array, "batch tokens"], window: int | None
    ) -> "Cache":
        batch, tokens = times.shape
        slots = tokens if window is None else min(tokens, window + 1)
        memories = [block.blank_memory(batch, slots, times.dtype) for block in blocks]
        return cls(memories, jnp.zeros((batch, slots), times.dtype), jnp.zeros(batch, int))


class Turn:
    """One more token of each sequence, on its way through the blocks. Padding leaves no trace."""

    def __init__(
        self,
        blocks: Sequence[Block],
        bias: RelativeBias | None,
        cache: Cache,
        time: Float[Array, " batch"],
        whole: Timeline,
        real: Bool[ArrayLike, "*batch"] = True,
    ) -> None:
        batch, slots = cache.times.shape
        self._blocks = blocks
        self._slot = jnp.where(real, cache.count % slots, slots)
        times = cache.times.at[jnp.arange(batch), self._slot].set(time, mode="drop")
        self.cache = Cache(list(cache.memories), times, cache.count + real)
        count = self.cache.count[:, None]
        age = (count - 1 - jnp.arange(slots)) % slots
        self._sees = ((age < count) & (age <= whole.reach))[:, None]
        self._biases = (
            None if bias is None else bias((times - time[:, None])[:, None] / whole.period)
        )

    def attend(self, k: int, h: Stream) -> Stream:
        bias = None if self._biases is None else self._biases[k]
        memories = self.cache.memories
        h, memories[k] = self._blocks[k].append(h, memories[k], self._slot, self._sees, bias)
        return h
