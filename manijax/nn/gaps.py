"""The tokens that are to be filled in, between and beyond the known ones."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from manijax.geometry.protocols import Points
from manijax.nn.frames import Frame
from manijax.nn.positions import KNOTS, hats
from manijax.nn.timeline import Flags, Places, Timeline, Times, at, earliest, kept, latest

_HARMONICS = 4
CODE = 2 * KNOTS + _HARMONICS
# So many steps stand for "never".
_FAR = 1e4


class Gaps(NamedTuple):
    """For each token, the known ones on either side, and the typical steps to each.

    Where one side has none, the other's stands in, and is infinitely far.
    """

    known: Flags
    before: Places
    after: Places
    since: Times
    until: Times

    @classmethod
    def of(cls, known: Flags, line: Timeline, causal: bool) -> "Gaps":
        known &= line.real
        before = latest(known)
        after = jnp.full_like(before, -1) if causal else earliest(known)
        since = jnp.where(before < 0, _FAR, (line.times - at(line.times, before)) / line.period)
        until = jnp.where(after < 0, _FAR, (at(line.times, after) - line.times) / line.period)
        either = jnp.maximum(before, after)
        before, after = (jnp.where(side < 0, either, side) for side in (before, after))
        return cls(known, before, after, since, until)

    @property
    def informed(self) -> Flags:
        """Whether a token has any known one to start from."""
        return self.before >= 0

    @property
    def _share(self) -> Times:
        return jnp.where(self.known, 0, self.since / jnp.maximum(self.since + self.until, 1e-9))

    def filled(self, x: Points, frame: Frame) -> Points:
        """Only known points are read, so no answer can lean on the truth."""
        x = kept(self.known, x, frame.blank(x.dtype))
        guess = frame.between(at(x, self.before), at(x, self.after), self._share.astype(x.dtype))
        return kept(self.known, x, guess)

    def code(self) -> Float[Array, "#batch tokens code"]:
        """Where a token is in its gap. It is 0 at a known token."""
        waves = jnp.cos(jnp.pi * jnp.arange(_HARMONICS) * self._share[..., None])
        parts = [hats(self.since), hats(self.until), waves.astype(self.since.dtype)]
        return kept(~self.known, jnp.concatenate(parts, -1), 0)

    def fade(self) -> Times:
        """How far a token may move, which is 0 at a known one and grows with the distance."""
        return jnp.arcsinh(self._share * self.until) / 4
