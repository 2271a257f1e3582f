"""Continuation: train where the model already fits, and let that region spread.

A loss that is periodic in the model's output has a minimum for each count of turns. Trained
everywhere at once, distant regions settle on different counts, and nothing mends the tear between
them. One region that spreads carries one count with it.
"""

import math
from typing import NamedTuple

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


def links(data: PyTree) -> tuple[Int[np.ndarray, "rows k"], Int[np.ndarray, " rows"]]:
    """The neighbours and the components of `NeighbourGraph`, by the data's first array."""
    # SciPy is slow to import.
    from scipy.sparse import csgraph, csr_array
    from scipy.spatial import KDTree

    rows = batches.count_rows(data)
    inputs = np.nan_to_num(np.asarray(jax.tree.leaves(data)[0], float).reshape(rows, -1))
    count = min(_NEIGHBOURS, math.ceil(_LEAST * rows))
    nearest = KDTree(inputs).query(inputs, range(1, count + 1))[1]
    graph = csr_array((np.ones(nearest.size), nearest.ravel(), count * np.arange(rows + 1)))
    graph.resize(rows, rows)
    return nearest.astype(np.int32), csgraph.connected_components(graph, directed=False)[1]


def region(
    graph: NeighbourGraph, losses: Float[Array, " rows"], done: ArrayLike
) -> Bool[Array, " rows"]:
    """The fitted rows that a chain of fitted rows links to the best of their component.

    The region stalls where the targets jump, or are noisy. So once a share ``done`` of the growth
    is over, as large a share of the rows counts as fitted, and if fewer are linked, all count.
    """
    _, neighbours, components, start_loss = graph
    # A row of weight 0 has a loss of 0 / 0.
    local = jnp.nan_to_num(jnp.nanmean(losses[neighbours], 1), nan=jnp.inf)
    best = jax.ops.segment_min(local, components, len(local))[components]
    least = jnp.sort(local)[(jnp.maximum(_LEAST, done) * len(local)).astype(int)]
    fitted = local <= jnp.maximum(_FITTED * start_loss, least)

    def spread(state: tuple[Array, Array]) -> tuple[Array, Array]:
        inside = state[0] | fitted & state[0][neighbours].any(1)
        return inside, jnp.any(inside != state[0])

    inside = jax.lax.while_loop(lambda state: state[1], spread, (local == best, jnp.array(True)))[0]
    return inside | fitted & (done > jnp.maximum(inside.mean(), _LEAST))
