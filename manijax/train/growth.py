"""Continuation: train where the model already fits, and let that region spread.

A loss that is periodic in the model's output has a minimum for each count of turns. Trained
everywhere at once, distant regions settle on different counts, and nothing mends the tear between
them. One region that spreads carries one count with it.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PyTree

from manijax.train import batches

# The share of the epochs that train on the region alone.
SHARE = 0.8
# A row is fitted once its neighbours' mean loss is this share of the starting model's.
_FITTED = 0.7
# Fewer neighbours may fit by chance.
_NEIGHBOURS = 64
# However ill the model fits, this share of the rows counts as fitted, so that there is a start.
_LEAST = 0.1


class NeighbourGraph(NamedTuple):
    """The data; each row's nearest rows, and its connected component; and the loss to beat."""

    data: PyTree
    neighbours: Int[Array, "rows k"]
    components: Int[Array, " rows"]
    start_loss: Float[Array, ""]


class UnsuitableLoss(ValueError):
    """The loss does not tell how well each row is fitted."""


def start_loss(losses: Float[Array, "*models rows"]) -> Float[Array, "*models"]:
    if (losses < 0).any():
        raise UnsuitableLoss("grow needs a loss that is never negative: give one as valid_loss")
    if not np.isfinite(mean := jnp.nanmean(losses, -1)).all():
        raise UnsuitableLoss("grow needs a loss that is finite on one row: give one as valid_loss")
    return mean


def inputs(data: PyTree) -> Any:
    """A dict's ``x``, or else the first array. None for a dict that does not tell."""
    if isinstance(data, Mapping) and len(data) > 1:
        data = data.get("x")
    return next(iter(jax.tree.leaves(data)), None)


def nearest(points: Float[ArrayLike, "rows ..."], count: int) -> Int[np.ndarray, "rows count"]:
    # SciPy is slow to import.
    from scipy.spatial import KDTree

    flat = np.nan_to_num(np.asarray(points, float).reshape(np.shape(points)[0], -1))
    return KDTree(flat).query(flat, range(1, count + 1))[1]


def links(data: PyTree) -> tuple[Int[np.ndarray, "rows k"], Int[np.ndarray, " rows"]]:
    """The neighbours and the components of `NeighbourGraph`, by the data's `inputs`."""
    from scipy.sparse import csgraph, csr_array

    rows = batches.count_rows(data)
    count = min(_NEIGHBOURS, math.ceil(_LEAST * rows))
    near = nearest(inputs(data), count)
    graph = csr_array((np.ones(near.size), near.ravel(), count * np.arange(rows + 1)))
    graph.resize(rows, rows)
    return near.astype(np.int32), csgraph.connected_components(graph, directed=False)[1]


def region(
    graph: NeighbourGraph, losses: Float[Array, " rows"], done: ArrayLike
) -> Bool[Array, " rows"]:
    """The fitted rows that a chain of fitted rows links to the best of their component.

    The region stalls where the targets jump, or are noisy. So once a share ``done`` of the growth
    is over, as large a share of the rows counts as fitted, and if fewer are linked, all count.
    """
    _, neighbours, components, to_beat = graph
    # A row of weight 0 has a loss of 0 / 0.
    local = jnp.nan_to_num(jnp.nanmean(losses[neighbours], 1), nan=jnp.inf)
    best = jax.ops.segment_min(local, components, len(local))[components]
    least = jnp.sort(local)[(jnp.maximum(_LEAST, done) * len(local)).astype(int)]
    fitted = local <= jnp.maximum(_FITTED * to_beat, least)

    def spread(state: tuple[Array, Array]) -> tuple[Array, Array]:
        inside = state[0] | fitted & state[0][neighbours].any(1)
        return inside, jnp.any(inside != state[0])

    inside = jax.lax.while_loop(lambda state: state[1], spread, (local == best, jnp.array(True)))[0]
    return inside | fitted & (done > jnp.maximum(inside.mean(), _LEAST))
