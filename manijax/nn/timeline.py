"""Which tokens of a batch of sequences are real, and when each is."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from manijax._core.arrays import expect_real

Flags = Bool[Array, "#batch tokens"]
Places = Int[Array, "#batch tokens"]
Times = Float[Array, "#batch tokens"]


def as_flags(name: str, flags: Any, leading: tuple[int, ...]) -> Array | None:
    """A boolean for each token. One row may serve the whole batch."""
    if flags is None:
        return None
    flags = jnp.asarray(flags)
    if flags.shape not in (leading, leading[-1:]):
        raise ValueError(f"{name} must have shape {leading} or {leading[-1:]}, got {flags.shape}")
    if flags.dtype != bool:
        raise TypeError(f"{name} must be boolean, got {flags.dtype}")
    return flags


def as_times(times: Any, mask: Array | None, leading: tuple[int, ...]) -> Array | None:
    """Times since each sequence's first real token. One that does not increase becomes NaN."""
    if times is None:
        return None
    if np.shape(times) not in (leading, leading[-1:]):
        got = np.shape(times)
        raise ValueError(f"times must have shape {leading} or {leading[-1:]}, got {got}")
    expect_real(times=times)
    traced = any(isinstance(a, jax.core.Tracer) for a in (times, mask))
    xp: Any = jnp if traced else np
    parts = [times]
    if not isinstance(times, jax.core.Tracer):
        # As a rounded part and the rest, since 32 bits would not hold a date's stamp.
        stamps = np.asarray(times, float)
        rounded = stamps.astype(np.float32)
        parts = [rounded, stamps - np.nan_to_num(rounded)]
    real, *parts = xp.broadcast_arrays(True if mask is None else xp.asarray(mask), *parts)
    first = real.argmax(-1, keepdims=True)
    with np.errstate(invalid="ignore"):
        since = sum(part - xp.take_along_axis(part, first, -1) for part in parts)
    since = xp.where(real, since, -xp.inf).astype(jnp.result_type(float))
    latest = np.maximum.accumulate(since, -1) if xp is np else lax.cummax(since, since.ndim - 1)
    before = xp.concatenate([xp.full_like(since[..., :1], -xp.inf), latest[..., :-1]], -1)
    wrong = real & ~(since > before)
    if xp is np and wrong.any():
        raise ValueError("times must increase along each sequence, also once rounded to float32")
    return jnp.where(wrong, jnp.nan, jnp.where(real, since, 0))


def on_grid(tokens: Array | None) -> Array | None:
    """With one batch axis, which has length 1 where a row serves all."""
    return None if tokens is None else tokens.reshape(-1, tokens.shape[-1])


def kept(tokens: Bool[Array, "*batch tokens"], x: Array, otherwise: ArrayLike) -> Array:
    """``x`` at these tokens, whatever axes follow them."""
    return jnp.where(jnp.expand_dims(tokens, range(tokens.ndim, x.ndim)), x, otherwise)


def spoilt(tokens: Bool[Array, "*batch tokens"], x: Array) -> Array:
    """NaN at these tokens. It is added, since a selection would slow the gradient of ``x``."""
    return x + jnp.expand_dims(jnp.where(tokens, jnp.nan, 0), range(tokens.ndim, x.ndim))


def is_finite(*arrays: Array) -> Flags:
    each = [jnp.isfinite(a).all(range(2, a.ndim)) for a in arrays]
    return jnp.stack(jnp.broadcast_arrays(*each)).all(0)


def at(x: Array, places: Places) -> Array:
    """For each token, the entry of ``x`` at its place in the same sequence."""
    if places.shape[0] == 1:
        return x[:, places[0]]
    if x.shape[0] == 1:
        return x[0][places]
    return jax.vmap(lambda row, own: row[own])(x, places)


def latest(flags: Flags) -> Places:
    """The last flagged token up to each one, or -1."""
    return lax.cummax(jnp.where(flags, jnp.arange(flags.shape[1]), -1), 1)


def earliest(flags: Flags) -> Places:
    """The first flagged token from each one on, or -1."""
    found = latest(flags[:, ::-1])[:, ::-1]
    return jnp.where(found < 0, -1, flags.shape[1] - 1 - found)


class Timeline(NamedTuple):
    """Attributes:
    period: the typical time from one token to the next.
    reach: how many real tokens away a token may read.
    """

    real: Flags
    times: Times
    period: ArrayLike
    reach: ArrayLike

    @classmethod
    def of(
        cls, mask: Flags | None, times: Times | None, count: int, period: ArrayLike, dtype: Any
    ) -> "Timeline":
        """By default all ``count`` tokens are real, and ``period`` apart."""
        real = jnp.ones((1, count), bool) if mask is None else mask
        if times is None:
            times = jnp.multiply(period, jnp.arange(count, dtype=dtype)[None])
        return cls(real, times.astype(dtype), period, np.inf)

    @property
    def rank(self) -> Places:
        """How many real tokens come before each real one."""
        return jnp.cumsum(self.real, 1) - 1

    @property
    def follows(self) -> Flags:
        """Whether a token is real, and may read one before it."""
        return self.real & (jnp.minimum(self.rank, self.reach) > 0)

    def back(self, doublings: int = 0) -> Places:
        """The real token ``2 ** doublings`` before each one, or as far back as it may read."""
        own = jnp.arange(self.real.shape[1])
        places = jnp.where(self.follows, jnp.roll(latest(self.real), 1, 1), own)
        for k in range(1, doublings + 1):
            places = jnp.where(jnp.less_equal(2**k, self.reach), at(places, places), places)
        return places

    @property
    def gaps(self) -> Times:
        """The time since the real token before, or else the period."""
        gaps = self.times - at(self.times, self.back())
        return jnp.where(self.follows & ~(gaps <= 0), gaps, self.period).astype(gaps.dtype)

    @property
    def offsets(self) -> Float[Array, "#batch queries keys"]:
        """In periods."""
        return (self.times[:, None] - self.times[:, :, None]) / self.period

    def sees(self, causal: bool) -> Bool[Array, "#batch #tokens tokens"]:
        """Which tokens each attends to."""
        sees = self.real[:, None]
        if causal:
            sees &= jnp.tri(self.real.shape[1], dtype=bool)
        if self.reach is not np.inf:
            sees &= jnp.abs(self.rank[:, :, None] - self.rank[:, None]) <= self.reach
        return sees
