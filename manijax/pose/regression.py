"""Kernel ridge regression from the encoder's features to a pose, which keeps no image's row.

The kernel is quadratic, and TensorSketch (Pham and Pagh 2013) writes it as a product of random
features. So what is stored is one weight for each of those and each of a few outputs.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jaxtyping import Array, Float, Int, Int8

from manijax._core.arrays import matmul
from manijax._core.batches import in_batches
from manijax.geometry import sphere
from manijax.geometry.symmetry import Symmetry
from manijax.pose.embedding import SIZE, Embedding
from manijax.pose.network import Components, Depths
from manijax.pose.stress import Fold

# A pose's code, and last a number that is 1 for every known image.
Outputs = Float[Array, "n outputs"]
Signs = Int8[Array, "2 features"]
_SKETCHES = 4
# What is added to the kernel's diagonal, which is about 1.
_RIDGE = 0.005
# With fewer images than this for each output, the weights would begin to show single ones.
_IMAGES_PER_OUTPUT = 4


def _shares(depths: int) -> Float[np.ndarray, " depths"]:
    """Each depth counts half as much as the one before: the network's head reads the last."""
    shares = 0.5 ** np.arange(depths)
    return shares / shares.sum()


@jax.jit
def random_features(depths: Depths, means: tuple[Array, ...], signs: Signs | None) -> Array:
    """A sketch of the kernel's quadratic term; or with no ``signs``, its linear term."""
    lengths = np.sqrt(_shares(len(depths))).tolist()
    parts = [length * sphere.project(x - mean) for length, x, mean in zip(lengths, depths, means)]
    x = jnp.concatenate(parts, 1)
    if signs is None:
        return x / 3**0.5
    product = jnp.fft.rfft(x * signs[0]) * jnp.fft.rfft(x * signs[1])
    scale = (4 / (3 * _SKETCHES * x.shape[1])) ** 0.5
    return scale * jnp.concatenate([product.real, product.imag], 1)


def _cosines(products: Float[np.ndarray, "n n"], kept: int) -> Float[np.ndarray, "n kept"]:
    """From some vectors' products: their cosines with the first ``kept``, about those' mean."""
    middle = products[:, :kept].mean(1)
    middle -= middle[:kept].mean() / 2
    lengths = np.sqrt(np.maximum(products.diagonal() - 2 * middle, 1e-12))
    centred = products[:, :kept] - middle[:kept] - middle[:, None]
    return centred / lengths[:kept] / lengths[:, None]


def refitted(
    depths: list[np.ndarray], targets: np.ndarray, folds: Sequence[Fold]
) -> list[np.ndarray]:
    """Each fold's outputs, from a regression of its own with the kernel that the sketch stands for.

    The features' mean is taken anew. One that kept a trace of a large fold would make that fold's
    images seem far more novel than new ones do, and so teach too little widening.
    """
    products = [centred @ centred.T for centred in (x - x.mean(0) for x in depths)]
    shares = _shares(len(depths)).tolist()
    outputs = []
    for kept, asked in folds:
        rows = np.concatenate([kept, asked])
        each = (_cosines(one[rows][:, rows], len(kept)) for one in products)
        linear = sum(share * cosines for share, cosines in zip(shares, each))
        own, across = np.split((linear + 2 * linear**2) / 3, [len(kept)])
        own[np.diag_indices(len(kept))] += _RIDGE
        outputs.append(across @ scipy.linalg.lu_solve(scipy.linalg.lu_factor(own), targets[kept]))
    return outputs


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Regression:
    """Of one object.

    Attributes:
        means: of the features at each depth.
        signs: for each sketch, and None for the linear term.
        weights: for each of those.
    """

    means: tuple[Float[Array, " _"], ...]
    signs: tuple[Signs | None, ...]
    weights: tuple[Float[Array, "_ outputs"], ...]
    embedding: Embedding

    @staticmethod
    def fit(
        depths: list[np.ndarray],
        poses: np.ndarray,
        groups: Int[np.ndarray, " rows"],
        symmetry: Symmetry,
        images: int,
    ) -> tuple["Regression", np.ndarray, np.ndarray]:
        """With each row's target, and its outputs as if its group had been left out.

        The rows are of so many ``images``, and of rolled copies of them.
        """
        rank = min(images // _IMAGES_PER_OUTPUT, SIZE)
        embedding, codes = Embedding.fit(poses, symmetry, rank)
        targets = np.column_stack([codes, np.ones(len(codes))])
        means = tuple(x.mean(0) for x in depths)
        shape = _SKETCHES, 2, sum(map(len, means))
        signs = None, *np.random.default_rng(0).choice(np.asarray([-1, 1], np.int8), shape)

        def features(signs: Signs | None) -> np.ndarray:
            return in_batches(lambda rows: random_features(rows, means, signs), depths, size=64)

        # One block of features at a time, as all together would take half a gigabyte.
        kernel = _RIDGE * np.eye(len(poses))
        for block in map(features, signs):
            kernel += block @ block.T
        inverse = scipy.linalg.inv(kernel, overwrite_a=True, assume_a="pos")
        dual = inverse @ targets
        weights = tuple(block.T @ np.asarray(dual, np.float32) for block in map(features, signs))

        left_out = np.array(targets, np.float32)
        for group in np.unique(groups):
            rows = np.flatnonzero(groups == group)
            left_out[rows] -= np.linalg.solve(inverse[np.ix_(rows, rows)], dual[rows])
        return Regression(means, signs, weights, embedding), targets.astype(np.float32), left_out

    @jax.jit
    def __call__(self, depths: Depths) -> Outputs:
        blocks = (random_features(depths, self.means, signs) for signs in self.signs)
        return jnp.sum(jnp.stack(list(map(matmul, blocks, self.weights))), 0)

    @jax.jit
    def interpret(
        self, outputs: Outputs, symmetry: Symmetry
    ) -> tuple[Components, Float[Array, " n"]]:
        """One component for each image; and its novelty: near 0 for a known image, 1 at most."""
        poses, misfit = self.embedding.decode(outputs[:, :-1], symmetry)
        scales = jnp.repeat(0.5 * misfit[:, None, None], 3, -1)
        # Away from the known images the code is no pose's, and the last output falls from 1, as in
        # one-class classification by a Gaussian process (Kemmler et al. 2010).
        novelty = jnp.minimum(jnp.hypot(misfit, 1 - outputs[:, -1]), 1)
        return Components(poses[:, None], scales, jnp.zeros_like(scales[..., 0])), novelty
