"""A chart's sequence, written one entry at a time by any network: scoring, sampling, searching."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from manijax._core.sharding import largest, varying_as
from manijax.density.base import Best, Rows, as_queries, count_beams
from manijax.density.batching import (
    Batch,
    Batched,
    batch_of,
    drawing,
    register,
    scoring,
    searching,
)
from manijax.density.chunks import by_chunks, query_rows
from manijax.density.conditionals.choices import Choices
from manijax.density.conditionals.protocol import Conditional, Options, Parameters
from manijax.density.decoder import Decoder, Features, Place, Sequences
from manijax.geometry.charts.protocol import Chart, Kind, kind_of, spelt
from manijax.geometry.protocols import Points, Scalars

# Queries run in chunks of about this many numbers, so that memory does not grow with them.
_CHUNK = 2**22
# From this many queries on, the time saved by sharing outweighs that of compiling it.
_MANY = 1024
_REACH = {"bounded": 1.0, "angle": math.pi, "real": math.inf}

Conditionals = Conditional | tuple[Conditional, ...]


def by_kind(conditionals: Conditionals) -> dict[Kind, Conditional]:
    given = conditionals if isinstance(conditionals, tuple | list) else (conditionals,)
    found: dict[Any, Conditional] = {getattr(one, "kind", "bounded"): one for one in given}
    if len(found) < len(given):
        raise ValueError(f"give one conditional for each kind of entry, got {given}")
    return found


class _Written(NamedTuple):
    """Sequences that are being written, their log-scores so far, and the decoder's state."""

    values: Sequences
    score: Float[Array, "contexts queries"]
    state: Any


@register
@dataclass(frozen=True)
class Distribution(Batched):
    """One distribution for each of a batch of contexts. A ``DensityModel`` returns it.

    Attributes:
        network: what gives each entry's parameters.
        sheet_logits: of the choice that the sequence starts with, if it does.
        conditional: the law of each kind of coordinate that the chart has.
        context_shape: the batch axes that the flat contexts stand for.
    """

    network: Decoder
    sheet_logits: Float[Array, "contexts sheets"]
    chart: Chart = field(metadata={"static": True})
    conditional: Conditionals = field(metadata={"static": True})
    context_shape: tuple[int, ...] = field(metadata={"static": True})

    first_rank = 0

    def rank(self) -> int:
        return len(batch_of(self.sheet_logits, 2).shape)

    def own_batch(self, stack: int) -> Batch:
        if not self.context_shape:
            return Batch((), ())
        # Under `shard_map`, each device has its share of the contexts.
        (contexts,), spec = batch_of(self.sheet_logits, 1).cut(stack)
        first, *rest = self.context_shape
        first = contexts // math.prod(rest) if 0 not in rest else first
        return Batch((first, *rest), (*spec, *[None] * len(rest)))

    @property
    def manifold(self) -> Any:
        return self.chart.manifold

    @property
    def _kinds(self) -> list[Kind]:
        return [kind_of(entry) for entry in self.chart.entries]

    def _law(self, kind: Kind) -> Conditional:
        if kind == "choice":
            return Choices(self.sheet_logits.shape[-1])
        return by_kind(self.conditional)[kind]

    def _first(self, queries: int) -> Float[Array, "contexts queries 1 size"]:
        """The first entry's parameters, which follow from the context alone."""
        decoder = self.network
        kind = self._kinds[0]
        if kind == "choice":
            shared = self.sheet_logits[:, None, None]
        else:
            shared = decoder.parameters(decoder.first(), kind)
        return jnp.broadcast_to(shared, (shared.shape[0], queries, *shared.shape[2:]))

    def _limits(self, bounded: Sequences) -> Sequences:
        """The chart's limits for bounded entries, and for the others what their kind implies."""
        reach = np.array([_REACH.get(entry, entry) for entry in self.chart.entries])  # type: ignore[arg-type]
        return jnp.where(np.equal(self._kinds, "bounded"), bounded, reach.astype(bounded.dtype))

    def _unscaled(self, values: Sequences) -> Sequences:
        units = self.network.units()
        return values if units is None else units[0] + units[1] * values

    def _by_chunks(self, function: Callable[..., Array], rows: Array, *key: PRNGKeyArray) -> Array:
        widest = max(self._law(kind).size for kind in self._kinds)
        return by_chunks(function, rows, _CHUNK // max(widest, 256 * len(self._kinds), 1024), *key)

    def _features(self, values: Sequences) -> Features:
        """Of every entry but the first."""
        decoder = self.network
        first = self.chart.entries[0]
        contexts, queries, count = values.shape
        many = not jax.export.is_symbolic_dim(queries) and queries >= _MANY
        if isinstance(first, str) or count < 3 or not many:
            return decoder.advance(decoder.begin(queries), values, 0, count - 1)[0]
        # A first choice has few options, so each is read once: a third of a rotation's work.
        options = jnp.zeros((contexts, first, count), values.dtype).at[..., 0].set(np.arange(first))
        read = decoder.advance(decoder.begin(first), options, 0, 1)
        shared, state = _chosen(read, values[..., 0].astype(int))
        return jnp.concatenate([shared, decoder.advance(state, values, 1, count - 2)[0]], 2)

    def _terms(self, x: Points, method: str) -> tuple[Scalars, Scalars]:
        """The sum over the entries of the conditionals' ``method``, and the log-Jacobian."""
        decoder = self.network
        first, *later = self._kinds
        values, log_jacobian, limits = spelt(self.chart, x)
        limits = self._limits(limits)
        if (units := decoder.units()) is not None:
            values = (values - units[0]) / units[1]
            log_jacobian -= jnp.log(units[1]).sum()

        def term(kind: Kind, parameters: Parameters, places: np.ndarray) -> Scalars:
            score = getattr(self._law(kind), method)
            return score(parameters, _at(values, places), _at(limits, places)).sum(-1)

        total = term(first, self._first(values.shape[1]), np.arange(1))
        if later:
            features = self._features(values)
            for kind in dict.fromkeys(later):
                places = np.flatnonzero(np.equal(later, kind))
                total += term(kind, decoder.parameters(_at(features, places), kind), places + 1)
        return total, log_jacobian

    @scoring
    def log_prob(self, x: Points) -> Scalars:
        """The log-density of points, whose leading axes broadcast with ``batch_shape``."""
        rows, restore = query_rows(self, as_queries(self.manifold, x))
        return restore(self._by_chunks(lambda x: jnp.add(*self._terms(x, "log_prob")), rows))

    @scoring
    def loss(self, x: Points) -> Scalars:
        """Minus `log_prob`, less the terms that no weight changes. It is finite, to train on."""
        rows, restore = query_rows(self, as_queries(self.manifold, x))
        return restore(self._terms(rows.swapaxes(0, 1), "loss")[0].swapaxes(0, 1))

    def _write(
        self,
        score: Float[Array, "contexts queries"],
        propose: Callable[[Conditional, Parameters, Scalars, Place], Options],
        keep: Callable[[_Written, Options], tuple[_Written, Scalars]],
    ) -> tuple[Points, Float[Array, "contexts queries"]]:
        """Write sequences entry by entry, in one compiled loop.

        ``propose`` gives options for each sequence's next entry. ``keep`` picks the sequences
        that go on, and the value of each.
        """
        decoder = self.network
        first, *later = self._kinds
        kinds = list(dict.fromkeys(later))

        def limit_at(place: Place, so_far: _Written) -> Scalars:
            return self._limits(self.chart.limits(self._unscaled(so_far.values)))[..., place]

        def put(place: Place, so_far: _Written, options: Options) -> _Written:
            kept, value = keep(so_far, options)
            return kept._replace(values=kept.values.at[..., place].set(value.astype(score.dtype)))

        def step(place: Place, so_far: _Written) -> _Written:
            features, state = decoder.advance(so_far.state, so_far.values, place - 1, 1)
            limit = limit_at(place, so_far)

            def offer(kind: Kind) -> Options:
                parameters = decoder.parameters(features, kind)[:, :, 0]
                return propose(self._law(kind), parameters, limit, place)

            which = jnp.array([kinds.index(kind) for kind in later])[place - 1]
            options = lax.switch(which, [functools.partial(offer, kind) for kind in kinds])
            return put(place, so_far._replace(state=state), options)

        queries = score.shape[1]
        blank = jnp.zeros((*score.shape, len(self._kinds)), score.dtype)
        written = _Written(blank, score, decoder.begin(queries))
        parameters = self._first(queries)[:, :, 0]
        written = put(0, written, propose(self._law(first), parameters, limit_at(0, written), 0))
        if later:
            written = lax.fori_loop(1, len(self._kinds), step, varying_as(written, self))
        points = self.chart.read(self._unscaled(written.values))
        # A NaN context spoils the whole point, also the entries that were chosen by `argmax`.
        spoilt = jnp.isnan(written.values).any(-1) | jnp.isnan(parameters).any(-1)
        spoilt = spoilt[(..., *[None] * len(self.manifold.shape))]
        return jnp.where(spoilt, jnp.nan, points), written.score

    @drawing
    def sample(self, key: PRNGKeyArray, shape: tuple[int, ...] = ()) -> Points:
        """Independent points. Each entry is drawn once, with no rejection."""

        def draw(blank: Array, key: PRNGKeyArray) -> Points:
            # The first key is the sheet's, also where there is no choice of one.
            skipped = int(self._kinds[0] != "choice")
            keys = jax.random.split(key, skipped + len(self._kinds))[skipped:]

            def propose(law: Conditional, parameters: Array, limit: Array, at: Place) -> Options:
                return law.sample(keys[at], parameters, limit).astype(blank.dtype), blank

            return self._write(blank, propose, lambda so_far, options: (so_far, options[0]))[0]

        blank = jnp.zeros((math.prod(shape), self.sheet_logits.shape[0]), self.sheet_logits.dtype)
        drawn = self._by_chunks(draw, blank, key)
        return drawn.reshape(*shape, *self.batch_shape, *self.manifold.shape)

    @searching("k", "beams")
    def top_k(self, k: int, beams: int | None = None) -> Best:
        """The k best points that a search of ``beams`` (``4 * k``) finds, and their log-scores.

        With `Bins` they are the centres of cells, and the cells' probabilities. With mixtures
        they are peaks, and the coordinates' density there. Past the last one, scores are -inf.
        """
        beams = count_beams(k, beams)
        dtype = self.sheet_logits.dtype

        def propose(law: Conditional, parameters: Array, limit: Array, _: Place) -> Options:
            options, gains = (a.astype(dtype) for a in law.best(parameters, limit, beams))
            more = (0, 0), (0, 0), (0, beams - options.shape[-1])
            return jnp.pad(options, more, "edge"), jnp.pad(gains, more, constant_values=-jnp.inf)

        def keep(so_far: _Written, proposed: Options) -> tuple[_Written, Scalars]:
            options, gains = proposed
            flat = (options.shape[0], beams * beams)
            score, chosen = largest((so_far.score[..., None] + gains).reshape(flat), beams)
            parents = _chosen(so_far, chosen // beams)
            value = jnp.take_along_axis(options.reshape(flat), chosen, 1)
            return parents._replace(score=score), value

        alone = jnp.full((self.sheet_logits.shape[0], beams), -jnp.inf, dtype).at[:, 0].set(0)
        points, score = (
            a[:, :k].swapaxes(0, 1).reshape(k, *self.batch_shape, *a.shape[2:])
            for a in self._write(alone, propose, keep)
        )
        units = self.network.units()
        return points, score if units is None else score - jnp.log(units[1]).sum()

    def mode(self, beams: int = 8) -> Points:
        """The first of `top_k`. One beam is a greedy search."""
        return self.top_k(1, beams)[0][0]

    def pick(self, rows: Rows) -> Self:
        flat = rows.ravel()
        network = self.network.take(flat)
        logits = self.sheet_logits[flat]
        return replace(self, network=network, sheet_logits=logits, context_shape=rows.shape)


def _chosen(tree: Any, index: Int[Array, "contexts queries"]) -> Any:
    """For each context, some of its queries."""
    return jax.tree.map(lambda a: jax.vmap(lambda own, i: own[i])(a, index), tree)


def _at(array: Array, places: np.ndarray) -> Array:
    """Some entries, by a slice if they are neighbours, which is cheaper than a gather."""
    run = places[-1] - places[0] + 1 == len(places)
    return array[:, :, slice(places[0], places[-1] + 1) if run else places]
