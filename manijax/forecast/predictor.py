"""What turns windows into forecasts, for one set of inputs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float
from scipy.spatial.transform import Rotation

from manijax.data.trajectory import rigid
from manijax.data.windows import Moves, Window
from manijax.density import Density, StudentT
from manijax.forecast import spread
from manijax.forecast.arrays import BLOCKS, by_axis, offsets
from manijax.forecast.blend import Blend, Forecasts, gather, mixed
from manijax.forecast.network import Network
from manijax.forecast.novelty import Familiar
from manijax.forecast.ridge import Ridge, Signals
from manijax.forecast.steady import Steady
from manijax.geometry import SE3, quaternion, so3

Ahead = Float[Any, " times"]
Poses = Float[Any, "windows times 4 4"]
Scores = dict[str, Float[np.ndarray, " windows"]]


class Outlook(NamedTuple):
    """A forecast, relative to the present pose.

    Attributes:
        scale: of the Student-t around the pose.
        reach: for each block, the length within which 90% of its coordinates lie.
        edge: the same in units of the scale, which makes an ellipsoid.
    """

    move: Moves
    pose: Poses
    scale: Float[Any, "windows times 6 6"]
    reach: Float[Any, "windows times 2"]
    edge: Float[Any, " windows"]
    covariance: Float[Any, "windows times 6 6"]
    unfamiliar: Bool[Any, " windows"]

    def widened(self, factors: Float[np.ndarray, "windows 4"]) -> "Outlook":
        """By a factor for each block's radius, then one for each block's scale."""
        rows = by_axis(factors[:, 2:])[:, None, :, None]
        reach, covariance = self.reach * factors[:, None, :2], self.covariance * rows * rows.mT
        return self._replace(scale=self.scale * rows, reach=reach, covariance=covariance)


class Predictor(Protocol):
    """A method is ``"model"``, or a baseline: persistence, constant_velocity or linear.

    Attributes:
        lags: the seconds ago that its windows are cut at.
        slowest: the longest period between poses that it learned from.
        needs_signals: whether it reads any.
    """

    @property
    def lags(self) -> tuple[float, ...]: ...

    @property
    def slowest(self) -> float: ...

    @property
    def needs_signals(self) -> bool: ...

    def poses(self, window: Window, ahead: Ahead) -> Mapping[str, Poses]:
        """Each method's."""

    def pose(self, window: Window, ahead: Ahead) -> Poses:
        """The model's alone, as fast as it can be had."""

    def outlook(
        self,
        window: Window,
        ahead: Ahead,
        method: str = "model",
        radius: bool = True,
        once: bool = False,
    ) -> Outlook:
        """Without ``radius``, the uncertainty may be left out.

        ``once`` says that this small call is the only one, so compiling it would not pay.
        """

    def judge(
        self, window: Window, ahead: Ahead, true: Moves, factors: Mapping[str, np.ndarray]
    ) -> dict[str, Scores]:
        """How each method's uncertainty fares at one time, when widened by its ``factors``.

        A score whose name ends in ``mass`` is that of the region which just holds the truth.
        """

    def paths(
        self, window: Window, ahead: Ahead, outlook: Outlook, seed: tuple[int, int], count: int
    ) -> Float[Any, "windows times count 4 4"]:
        """Samples from the model."""

    def belief(self, window: Window, ahead: Ahead, outlook: Outlook, now: np.ndarray) -> Density:
        """For one window and one time, in the world where the present pose is ``now``."""


def poses_of(moves: Moves) -> Poses:
    if isinstance(moves, np.ndarray):
        turns = Rotation.from_rotvec(moves[..., 3:].astype(float)).as_matrix()
        return rigid(turns, moves[..., :3]).astype(moves.dtype)
    return _assemble(so3.exp(moves[..., 3:]), moves[..., :3])


def _assemble(rotation: Array, position: Array) -> Array:
    last = jnp.broadcast_to(jnp.eye(4, dtype=position.dtype)[3], (*position.shape[:-1], 1, 4))
    return jnp.concatenate([jnp.concatenate([rotation, position[..., None]], -1), last], -2)


def _between(knots: Any, ahead: Ahead, points: int) -> Float[Any, "times knots"]:
    """The knots' weights in the polynomial through the nearest ``points``. It is 0 at time 0."""
    xp = ahead.__array_namespace__()
    nodes = xp.concat([xp.zeros(1, knots.dtype), knots])
    points, places = min(points, len(nodes)), np.arange(len(nodes))
    after = (nodes < ahead[:, None]).sum(-1, keepdims=True)
    start = xp.clip(after - points // 2, 0, len(nodes) - points)
    near, other = (start <= places) & (places < start + points), places[:, None] != places
    ratios = (ahead[:, None, None] - nodes) / xp.where(other, nodes[:, None] - nodes, 1)
    return xp.where(near, xp.where(near[:, None] & other, ratios, 1).prod(-1), 0)[:, 1:]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Parts:
    signals: Signals
    steady: Steady
    ridge: Ridge
    network: Network | None

    def __call__(self, window: Window) -> Forecasts:
        """Each is the mean over the folds."""
        heads = None if self.network is None else self.network.each(window).mean(1)
        return gather(self.steady(window), self.ridge.each(window).mean(1), heads)


@jax.jit
@jax.default_matmul_precision("highest")
def _poses(
    parts: Parts, blends: dict[str, Blend], window: Window, ahead: Ahead
) -> dict[str, Poses]:
    forecasts, shares = parts(parts.signals(window)), _between(parts.steady.knots, ahead, 4)
    return {k: poses_of(shares @ mixed(blend.weights, forecasts)) for k, blend in blends.items()}


@jax.default_matmul_precision("highest")
def _outlook(
    parts: Parts, blend: Blend, familiar: Familiar, window: Window, ahead: Ahead
) -> Outlook:
    xp = window.velocity.__array_namespace__()
    window, knots = parts.signals(window), parts.steady.knots
    forecasts = parts(window)
    move = _between(knots, ahead, 4) @ mixed(blend.weights, forecasts)
    shares = _between(knots, xp.maximum(ahead, 1e-3 * knots[0]), 2)
    scales = blend.scale(window, forecasts)
    scale = xp.einsum("tk,wkij->wtij", shares, scales)
    # An axis that never moved in training, such as a floor robot's pitch, is stated as exact.
    moves = xp.abs(window.velocity).max(1) * knots[-1] > 1e-3
    awoken = (moves & (xp.abs(scales[:, -1]).max(-1) < 3e-7)).any(-1)
    covariance = scale @ scale.mT * (blend.spread.freedom / (blend.spread.freedom - 2))
    reach, edge = blend.spread.reach(scale), xp.full(len(move), blend.spread.edge)
    unfamiliar = familiar.excludes(window) | awoken
    return Outlook(move, poses_of(move), scale, reach, edge, covariance, unfamiliar)


_compiled_outlook = jax.jit(_outlook)


@jax.jit
def _shifted(v: Float[Array, "*batch 6"]) -> Float[Array, "*batch 4 4"]:
    """The pose with these coordinates around the identity."""
    turn = jnp.concatenate([v[..., 3:] / 2, jnp.ones_like(v[..., :1])], -1)
    return _assemble(quaternion.to_matrix(turn), v[..., :3])


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Blended:
    """The `Predictor` that `fit` makes: a blend of the same parts for each method."""

    parts: Parts
    blends: dict[str, Blend]
    familiar: Familiar
    lags: tuple[float, ...] = field(metadata={"static": True})
    slowest: float = field(metadata={"static": True})
    needs_signals: bool = field(metadata={"static": True})

    def poses(self, window: Window, ahead: Ahead) -> Mapping[str, Poses]:
        return _poses(self.parts, self.blends, window, ahead.astype(np.float32))

    def pose(self, window: Window, ahead: Ahead) -> Poses:
        alone = {"model": self.blends["model"]}
        return _poses(self.parts, alone, window, ahead.astype(np.float32))["model"]

    def outlook(
        self,
        window: Window,
        ahead: Ahead,
        method: str = "model",
        radius: bool = True,
        once: bool = False,
    ) -> Outlook:
        given = self.parts, self.blends[method], self.familiar, window, ahead.astype(np.float32)
        if not once:
            return _compiled_outlook(*given)
        with np.errstate(all="ignore"):
            return _outlook(*jax.device_get(given))

    def judge(
        self, window: Window, ahead: Ahead, true: Moves, factors: Mapping[str, np.ndarray]
    ) -> dict[str, Scores]:
        scores = {}
        for method, blend in self.blends.items():
            seen = jax.device_get(self.outlook(window, ahead, method)).widened(factors[method])
            errors, scale = offsets(seen.move, true)[:, 0], seen.scale[:, 0]
            freedom = float(blend.spread.freedom)
            turn = spread.judged(errors[:, 3:], scale[:, 3:, 3:], freedom)
            pose = spread.judged(errors, scale, freedom)
            inside = np.linalg.norm(errors.reshape(-1, 2, 3), axis=-1) <= seen.reach[:, 0]
            scores[method] = {
                "log_likelihood": turn[0],
                "mass": turn[1],
                "radius_coverage_90": inside[:, 1],
                "position_coverage_90": inside[:, 0],
                "pose_log_likelihood": pose[0],
                "pose_mass": pose[1],
                "unfamiliar": seen.unfamiliar,
            }
        return scores

    def paths(
        self, window: Window, ahead: Ahead, outlook: Outlook, seed: tuple[int, int], count: int
    ) -> Float[Any, "windows times count 4 4"]:
        """A path shares one draw of the tail's weight, and its normal draws are correlated.

        Each is still a standard normal, so each time has exactly its own density.
        """
        law, random = jax.device_get(self.blends["model"].spread), np.random.default_rng(seed)
        knots, windows = np.asarray(self.parts.steady.knots), len(outlook.move)
        links = _between(knots, np.maximum(ahead, knots[0]), 2) @ law.links
        # The same correlation, from no more draws than there are times.
        links = np.linalg.qr((links / np.linalg.norm(links, axis=-1, keepdims=True)).mT).R.mT
        normal = random.normal(size=(windows, count, links.shape[-1], 6))
        z = np.concatenate([link @ normal[..., b] for link, b in zip(links, BLOCKS)], -1)
        z /= np.sqrt(random.chisquare(law.freedom, (windows, count, 1, 1)) / law.freedom)
        errors = z.swapaxes(1, 2) @ np.asarray(outlook.scale).mT
        return np.asarray(outlook.pose)[:, :, None] @ np.asarray(_shifted(errors.astype("f")))

    def belief(self, window: Window, ahead: Ahead, outlook: Outlook, now: np.ndarray) -> Density:
        centre, scale = (a[0, 0].astype(np.float32) for a in (now @ outlook.pose, outlook.scale))
        return StudentT(centre, scale, self.blends["model"].spread.freedom, SE3())
