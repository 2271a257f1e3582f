"""AQuaMaM (Alcorn): a transformer that reads a context, then writes a point entry by entry."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from manijax._core.arrays import at_least
from manijax._core.sharding import by_rows
from manijax.density import CircularLogistics, Conditional, Distribution, Logistics, StudentMixture
from manijax.density.autoregressive import Conditionals, by_kind
from manijax.density.base import as_points
from manijax.density.decoder import Features, Place, Sequences
from manijax.geometry import chart_of
from manijax.geometry.charts.protocol import Chart, Kind, kind_of
from manijax.geometry.protocols import Points
from manijax.nn.block import DType, Memory
from manijax.nn.cached_decoder import CachedDecoder, TeacherForced, exact
from manijax.nn.contexts import Category, Context, Trunk, check_encoder
from manijax.nn.entries import CoordinateToken, code, coordinate_tokens, window
from manijax.nn.joint_mixture import MOST_COORDINATES, Components, JointMixture, Mixed, leading
from manijax.nn.linear import linear, zero_linear
from manijax.nn.units import Units

# Coordinates take turns among this many token networks, so a long sequence compiles as a short one.
_NETWORKS = 6
_DEFAULTS = {"bounded": Logistics, "angle": CircularLogistics, "real": StudentMixture}


def _conditionals(
    given: Conditionals | None, kinds: tuple[Kind, ...], fixed: bool, joint: tuple[Kind, ...]
) -> Conditionals:
    """One for each kind of coordinate: those given, and defaults for the rest."""
    found = by_kind(given or ())
    needed = [kind for kind in _DEFAULTS if kind in kinds]
    if spare := [one for kind, one in found.items() if kind not in needed]:
        raise ValueError(f"{spare[0]} serves none of this chart's coordinates, which are {needed}")
    if joint and joint[0] not in found:
        components = min(16 * 2 ** (len(joint) - 1), 64)
        found[joint[0]] = _DEFAULTS[joint[0]](components, 0.02 if fixed else 0.05)
    # A short stride would keep one factor from following another.
    fine = fixed and needed == ["bounded"] and len(kinds) <= 4
    chosen = tuple(found.get(k) or _DEFAULTS[k](stride=0.02 if fine else 1.0) for k in needed)  # type: ignore[call-overload]
    return chosen[0] if len(chosen) == 1 else chosen


class _Encoded(NamedTuple):
    """It has the contexts' memories, or else the features of each one's known entries."""

    start: Float[Array, "contexts width"]
    memories: tuple[Memory, ...]
    features: Features | None
    components: Components | None
    logits: Float[Array, "*batch sheets"]


class DensityModel(nnx.Module):
    """A density on a set, given a context. Untrained, it is broad.

    The context's tokens and a start token see each other. The entries of the chart's sequence
    follow, each seeing only what is before it, and each gives the law of the next.

    Args:
        chart: ``SO3()``, ``SE3()``, ``Sphere(d)``, ``Torus(n)``, ``Euclidean(d)``, or any
            ``Product`` or ``Power`` of these, for its default chart; or a ``density.Chart``.
        context: ``Image(...)``, ``Category(n)``, ``Features(n)``, ``Tokens(n)``, or None.
        conditional: one, or a tuple with one for each kind of coordinate, in place of the defaults:
            ``Logistics()``, ``CircularLogistics()`` for angles and ``StudentMixture()`` for real
            numbers. The paper has ``Bins(500)`` on a `BallChart`.
        joint: whether the start token also gives a mixture over the first factor's coordinates,
            whose conditionals the later tokens correct. That is what learns many modes. It needs
            four coordinates at most, of a kind that no later factor has, and one of the three
            mixtures above. By default it is used where it can be, if no ``conditional`` is given.
        encoder: any Flax module, which trains with the rest. It is called on what the model is
            given, and ``context`` then describes its output.
        frequencies: how many octaves of waves encode a coordinate for the later ones.
        dropout: its rate. It applies only in `loss`, when that is given a key.
        dtype: of the blocks' products. Weights and densities stay in float32.
    """

    def __init__(
        self,
        chart: Any,
        context: Context | None = None,
        *,
        conditional: Conditionals | None = None,
        joint: bool | None = None,
        encoder: nnx.Module | None = None,
        width: int = 64,
        depth: int = 3,
        heads: int = 4,
        frequencies: int = 6,
        dropout: float = 0.0,
        dtype: DType = "float32",
        rngs: nnx.Rngs,
    ) -> None:
        at_least(0, frequencies=frequencies)
        check_encoder(context, encoder)
        found = chart_of(chart)
        self.chart: Chart = found
        self.kinds = kinds = tuple(map(kind_of, found.entries))
        self.context = context
        first = leading(found.entries)
        if joint is None:
            joint = bool(first) and conditional is None
        self.joint = bool(joint)
        self.conditional = _conditionals(conditional, kinds, self._is_fixed, first if joint else ())
        law = by_kind(self.conditional)[first[0]] if first else None
        if self.joint and not isinstance(law, Mixed):
            raise ValueError(
                f"joint=True needs a first factor of at most {MOST_COORDINATES} coordinates, of a "
                f"kind that no later one has, under a mixture; got {found.entries} and {law}"
            )
        self.encoder = encoder
        self.frequencies = frequencies
        self.dtype = dtype
        self.width = width
        self.depth = depth
        self.heads = heads
        self.dropout = dropout

        self.trunk = Trunk(context, width, depth, heads, dropout, dtype, rngs)
        choices = kinds[:-1].count("choice")
        coordinates = len(kinds) - 1 - choices
        self.coordinates = nnx.List(
            CoordinateToken(width, frequencies, rngs) for _ in range(min(coordinates, _NETWORKS))
        )
        sheets = max((entry for entry in found.entries if not isinstance(entry, str)), default=0)
        self.sheet_token = linear(sheets, width, rngs) if sheets else None
        self.sheet_output = zero_linear(width, sheets, rngs) if sheets else None
        self.output = self._output_layer(law if self.joint else None, rngs)
        # Where places share a network, a gain and an offset tell them apart.
        shared = choices > 1 or coordinates > _NETWORKS
        marks = (len(kinds) - 1, 2, width)
        self.marks = nnx.Param(0.5 * jax.random.normal(rngs(), marks)) if shared else None
        self.units = Units(tuple(k == "real" for k in kinds)) if "real" in kinds else None
        if self.joint and isinstance(law, Mixed):
            self.mixture = JointMixture(found.entries, law, width, rngs)

    @property
    def _is_fixed(self) -> bool:
        """Whether it has only a few densities to learn."""
        return self.context is None or isinstance(self.context, Category)

    def _output_layer(self, joint: Conditional | None, rngs: nnx.Rngs) -> nnx.Linear:
        """One serves every coordinate that the joint mixture does not."""
        sizes = [one.size for one in by_kind(self.conditional).values() if one is not joint]
        return zero_linear(self.width, max(sizes, default=1), rngs)

    def _as_before_0_3(self) -> None:
        """Lose the joint mixture, to take weights that were stored when there was none."""
        if self.joint:
            del self.mixture
            self.joint = False
            self.conditional = _conditionals(None, self.kinds, self._is_fixed, ())
            self.output = self._output_layer(None, nnx.Rngs(0))

    def _embed(self, values: Sequences, place: Place, count: int) -> Features:
        """The tokens of ``count`` entries from ``place`` on."""
        value = window(values, place, count, 2)
        kinds = np.array(self.kinds)
        is_choice, is_angle, is_real = (
            window(kinds == kind, place, count) for kind in ("choice", "angle", "real")
        )
        h = jnp.zeros((*value.shape, self.width), value.dtype)
        if len(self.coordinates):
            networks = (np.cumsum(kinds != "choice") - 1) % len(self.coordinates)
            codes = code(value, is_angle, is_real, self.frequencies)
            h = coordinate_tokens(list(self.coordinates), window(networks, place, count), codes)
        if self.sheet_token is not None:
            chosen = jax.nn.one_hot(value.astype(int), self.sheet_token.in_features)
            h = jnp.where(is_choice[:, None], self.sheet_token(chosen), h)
        if self.marks is not None:
            gain, offset = jnp.unstack(window(self.marks[...], place, count), axis=1)
            h = h * (1 + gain) + offset
        return h

    def _read_out(self, features: Features, kind: Kind) -> Float[Array, "*batch size"]:
        """The parameters of the next entry's conditional."""
        features, joint = jnp.split(features, [self.width], -1)
        features = self.trunk.norm(features)
        if self.joint and kind == self.mixture.law.kind:
            return self.mixture.corrected(joint, features)
        if kind != "choice":
            return self.output(features)[..., : by_kind(self.conditional)[kind].size]
        return 0 * features[..., :1] if self.sheet_output is None else self.sheet_output(features)

    @exact("highest")
    def _encode(
        self, context: Array | None, key: PRNGKeyArray | None, known: Array | None
    ) -> _Encoded:
        opening = self.trunk.opening(context)
        batch = opening.shape[:-2]
        opening = opening.reshape(math.prod(batch), *opening.shape[-2:])
        memories: list[Memory] = []
        features = None
        if known is not None and batch == known.shape[:1] and (later := len(self.kinds) - 1):
            # No context is shared, so one pass serves both: half the operations to compile and run.
            centre, scale = (0, 1) if self.units is None else self.units()
            entries = self._embed((known[:, None] - centre) / scale, 0, later)[:, 0]
            h, _ = self.trunk.through(jnp.concatenate([opening, entries], 1), later, key)
            start = h[:, 0]
            features = h[:, None, 1:]
        else:
            start, memories = self.trunk(opening, key)
        logits = self._read_out(start, "choice").astype(jnp.promote_types(start.dtype, "float32"))
        components = None
        if self.joint:
            components = self.mixture(self.trunk.norm(start))
            logits += self.mixture.sheet_logits(components)[:, : logits.shape[-1]]
        logits = logits.reshape(*batch, logits.shape[-1])
        return _Encoded(start, tuple(memories), features, components, logits)

    @jax.jit
    def _read(
        self, context: ArrayLike | None, key: PRNGKeyArray | None, known: Array | None
    ) -> Distribution:
        """``known`` has the entries of the points that will be scored, if they are known."""
        keys = [None] * 2 if key is None else jax.random.split(key)
        encoded = by_rows(DensityModel._encode, self, context, keys[0], known)
        start, memories, features, components, logits = encoded
        decoder = CachedDecoder(self, start, memories, keys[1], components)
        if features is not None:
            decoder = TeacherForced(self, start, (), None, components, features=features)
        flat = logits.reshape(start.shape[0], logits.shape[-1])
        return Distribution(decoder, flat, self.chart, self.conditional, logits.shape[:-1])

    def _distribution(
        self, context: Any, key: PRNGKeyArray | None = None, known: Array | None = None
    ) -> Distribution:
        if self.encoder is None:
            return self._read(context, key, known)
        # Outside `jit`, whose copy of the encoder would keep the updates to its state to itself.
        encoded = self.encoder(context)
        head = jax.tree.map(lambda leaf: leaf, self)
        head.encoder = None
        return head._read(encoded, key, known)

    def __call__(self, context: Any = None) -> Distribution:
        """Encode each context once. All later queries, samples and beams share the result."""
        if self.units is not None:
            self.units.require()
        return self._distribution(context)

    def _values(self, points: ArrayLike) -> Float[Array, "n entries"]:
        def spell(model: DensityModel, x: Points) -> Array:
            return model.chart.spell(x).values.reshape(-1, len(model.kinds))

        return by_rows(spell, self, as_points(self.chart.manifold, points, "points"))

    def measure(self, points: ArrayLike) -> None:
        """Take the centre and the scale of each real coordinate from `points`, before training.

        ``train.fit`` with `loss` does this itself, on its first batches. For another loss or loop,
        call it first.
        """
        if self.units is not None:
            self.units.fix(self._values(points))

    def loss(self, batch: tuple[Any, Points], key: PRNGKeyArray | None = None) -> Float[Array, ""]:
        """For ``train.fit``, on ``(contexts, points)``: the mean negative log-likelihood, less the
        terms that no weight changes. It is finite even where the density is 0."""
        context, x = batch
        if jnp.shape(x)[1:] != (point := self.chart.manifold.shape):
            raise ValueError(f"points must have shape (n, *{point}), got {jnp.shape(x)}")
        values = self._values(x)
        if self.units is not None:
            self.units.observe(values)
        distribution = self._distribution(context, key if self.dropout else None, values)
        if distribution.batch_shape not in ((), jnp.shape(x)[:1]):
            got = distribution.batch_shape
            raise ValueError(f"expected {len(x)} contexts, got batch axes {got}")
        return distribution.loss(x).mean()
