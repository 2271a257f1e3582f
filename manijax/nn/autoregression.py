"""A path's next velocity as a linear function of its last ones, fitted before training.

Smooth motion is so predictable, and its errors so correlated, that gradient descent would not find
in an hour what least squares finds at once.
"""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int

from manijax._core.watching import Measured
from manijax.density.student_t import log_density, precision_weight

ORDER = 6
_FREEDOM = 4
_ROUNDS = 5

Rows = Float[np.ndarray, "n size"]


def _scale(errors: Rows, weights: Float[np.ndarray, " n"], floor: float) -> np.ndarray:
    """A Cholesky factor, drawn toward a diagonal where the rows are few."""
    count, dim = errors.shape
    scatter = errors.T @ (errors * weights[:, None]) / weights.sum()
    share = min(dim / count, 1) ** 2
    diagonal = share * np.diag(scatter) + floor**2
    return np.linalg.cholesky((1 - share) * scatter + np.diag(diagonal))


def _regress(inputs: Rows, targets: Rows, floor: float) -> tuple[np.ndarray, np.ndarray]:
    """With Student-t errors, so that a jump drags nothing: the coefficients, and their scale."""
    dim = targets.shape[1]
    sizes = np.square(np.c_[inputs[:, 1:], targets]).sum(1)
    leverage = 1 / np.maximum(sizes / (4 * np.quantile(sizes, 0.9) + floor**2), 1)
    weights = leverage
    for _ in range(_ROUNDS):
        gram = inputs.T @ (inputs * weights[:, None])
        gram += np.diag(1e-9 * np.diag(gram) + floor**2)
        coefficients = np.linalg.solve(gram, inputs.T @ (targets * weights[:, None]))
        errors = targets - inputs @ coefficients
        scale = _scale(errors, weights, floor)
        square = np.square(np.linalg.solve(scale, errors.T)).sum(0)
        weights = leverage * precision_weight(square, _FREEDOM, dim)
    return coefficients, scale


def _order(inputs: Rows, targets: Rows, most: int, floor: float) -> int:
    """The one whose fit to the first half of the rows makes the second half likeliest."""
    count, dim = targets.shape
    half = count // 2

    def score(order: int) -> float:
        own = inputs[:, : 1 + order * dim]
        coefficients, scale = _regress(own[:half], targets[:half], floor)
        errors = targets[half:] - own[half:] @ coefficients
        square = np.square(np.linalg.solve(scale, errors.T)).sum(0)
        return float(log_density(square, _FREEDOM, dim).mean()) - np.log(np.diag(scale)).sum()

    return max(range(min(most, half // (2 * dim)) + 1), key=score) if half else 0


class Autoregression(nnx.Module, Measured):
    """Until it is measured, it expects no motion, with errors of size 1.

    Early in a sequence fewer than `ORDER` velocities are known, and the errors are larger. So there
    is a scale for each count of them.
    """

    def __init__(self, dim: int) -> None:
        self.dim = dim
        self.coefficients = nnx.BatchStat(jnp.zeros((1 + ORDER * dim, dim)))
        self.decorrelations = nnx.BatchStat(jnp.tile(jnp.eye(dim), (ORDER + 1, 1, 1)))
        self.widths = nnx.BatchStat(jnp.ones((ORDER + 1, dim)))

    @property
    def is_measured(self) -> bool:
        return bool(np.any(self.widths[...] != 1))

    def observe(self, velocity: Array, lags: Array, count: Array, counts: Array) -> None:
        if self.watcher:
            self.watcher(jnp.concatenate([velocity, lags, count[..., None]], -1), counts)

    def fix(self, rows: Rows) -> None:
        targets, lags, count = np.split(rows, [self.dim, -1], 1)
        count = count[:, 0]
        floor = 1e-5 * (np.quantile(np.abs(targets), 0.75) or np.abs(targets).max() or 1)
        longest = count == count.max()
        inputs = np.c_[np.ones(len(rows)), lags]
        order = _order(inputs[longest], targets[longest], int(count.max()), floor)
        inputs = inputs[:, : 1 + order * self.dim]
        enough = count >= order
        found, scale = _regress(inputs[enough], targets[enough], floor)
        errors = targets - inputs @ found
        scales = []
        for k in range(ORDER + 1):
            own = errors[count == k]
            is_early = k < order and len(own) > 1
            scales.append(_regress(np.zeros((len(own), 1)), own, floor)[1] if is_early else scale)
        widths = np.diagonal(scales, axis1=1, axis2=2)
        fitted = [
            (self.coefficients, np.pad(found, [(0, (ORDER - order) * self.dim), (0, 0)])),
            (self.decorrelations, widths[..., None] * np.linalg.inv(scales)),
            (self.widths, widths),
        ]
        for variable, value in fitted:
            variable[...] = jnp.asarray(value, variable.dtype)

    def __call__(
        self, lags: Float[Array, "*batch order*dim"], count: Int[Array, "*batch"]
    ) -> tuple[Array, Array, Array]:
        """The expected velocity; and of its error, the decorrelation and the widths after that."""
        state = self.coefficients[...], self.decorrelations[...], self.widths[...]
        coefficients, decorrelations, widths = jax.lax.stop_gradient(state)
        expected = coefficients[0] + jnp.matmul(lags, coefficients[1:], precision="highest")
        return expected, decorrelations[count], widths[count]
