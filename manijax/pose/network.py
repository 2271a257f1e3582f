"""A pretrained encoder, and a head that turns its map of features into peaks."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int

from manijax._core.arrays import matmul
from manijax.nn import Dinov2, ResNet
from manijax.nn.linear import linear, zero_linear
from manijax.nn.resnet import Map
from manijax.pose.augment import Images
from manijax.pose.peaks import Peaks
from manijax.pose.symmetries import ObjectSymmetry

# Of the photographs that the encoders were trained on.
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def _anchors(count: int) -> Float[np.ndarray, "4 count"]:
    """Evenly spread quaternions, on a super-Fibonacci spiral (Alexa 2022)."""
    s = np.arange(count) + 0.5
    inner, outer = np.sqrt(s / count), np.sqrt(1 - s / count)
    a, b = 2 * np.pi * s / 2**0.5, 2 * np.pi * s / 1.533751168755204
    rows = inner * np.sin(a), inner * np.cos(a), outer * np.sin(b), outer * np.cos(b)
    return np.array(rows, np.float32)


def _exponential(g: Float[Array, "n 4 4"]) -> Float[Array, "n 4 4"]:
    """Of a symmetric matrix, roughly and up to a factor."""
    e = jnp.eye(4) + g / 16 + matmul(g, g) / 512
    for _ in range(4):
        e = matmul(e, e)
        e /= jnp.trace(e, axis1=1, axis2=2)[:, None, None]
    return e


class PeakHead(nnx.Module):
    """Peaks start spread over all rotations, and each has its own weight, shift and scales.

    One matrix then draws them all together, toward its first eigenvector. Where an image shows one
    pose, that is a plain regression, which few images can train. Where it allows a ring of poses
    the matrix gathers the peaks on the ring, and where it allows many it leaves them be.
    """

    def __init__(
        self,
        features: int,
        peaks: int = 384,
        hidden: int = 128,
        objects: int = 1,
        *,
        rngs: nnx.Rngs,
    ) -> None:
        self.features, self.peaks, self.hidden, self.objects = features, peaks, hidden, objects
        self.inner = linear(features, hidden, rngs)
        self.kinds = nnx.Param(jnp.zeros((objects, hidden)))
        self.gather = zero_linear(features, 16 * objects, rngs)
        self.each = zero_linear(hidden, 8 * peaks, rngs)
        self.spread = zero_linear(hidden, 3, rngs)

    def __call__(
        self,
        features: Float[Array, "n features"],
        objects: Int[Array, " n"],
        symmetry: ObjectSymmetry,
    ) -> Peaks:
        n = len(features)
        h = jax.nn.gelu(self.inner(features) + 10 * self.kinds[objects])
        g = self.gather(features).reshape(n, -1, 4, 4)[jnp.arange(n), objects]
        g = (g + g.mT) * (4 / math.sqrt(self.features))
        each = self.each(h).reshape(n, 8, self.peaks)
        q = matmul(_exponential(g), _anchors(self.peaks) + 0.1 * each[:, :4])
        q *= jax.lax.rsqrt(jnp.sum(q * q, 1, keepdims=True) + 1e-30)
        # Peaks start at a third of their spacing: wider ones would blur a symmetry away.
        zoom = jnp.exp(jnp.minimum(0.3 * (each[:, 4:7] + self.spread(h)[..., None]), 2))
        scales = 0.01 + 1.15 * self.peaks ** (-1 / 3) * zoom
        return Peaks(
            q, scales, jnp.full_like(q[:, 0], 4), each[:, 7], jnp.zeros(n, q.dtype), symmetry
        )


def _shrunk(x: Map, side: int) -> Float[Array, "n features"]:
    side = min(side, x.shape[1])
    return jax.image.resize(x, (len(x), side, side, x.shape[-1]), "linear").reshape(len(x), -1)


class PoseNetwork(nnx.Module):
    """Square images in [0, 1], and the numbers of their objects, in; peaks out."""

    def __init__(
        self,
        encoder: ResNet | Dinov2,
        size: int,
        objects: int,
        peaks: int = 384,
        hidden: int = 128,
        *,
        rngs: nnx.Rngs,
    ) -> None:
        self.peaks, self.hidden = peaks, hidden
        self.encoder, self.size, self.objects = encoder, size, objects
        features = jax.eval_shape(lambda x: _shrunk(encoder(x), 6), jnp.zeros((1, size, size, 3)))
        self.head = PeakHead(features.shape[1], peaks, hidden, objects, rngs=rngs)

    def __call__(
        self, images: Images, objects: Int[Array, " n"], symmetry: ObjectSymmetry
    ) -> tuple[Peaks, list[Float[Array, "n _"]]]:
        """The peaks; and the image at each depth, from its pixels on, to compare with others."""
        maps = self.encoder.maps((images - jnp.array(_MEAN)) / jnp.array(_DEVIATION))
        peaks = self.head(jax.nn.standardize(_shrunk(maps[-1], 6)), objects, symmetry)
        # Each depth is cut to a few thousand numbers.
        maps = [x[..., :: -(-x.shape[-1] // 256)] for x in maps]
        parts = [_shrunk(x, 8 if x.shape[-1] <= 64 else 4) for x in maps]
        return peaks, [jax.nn.standardize(_shrunk(images, 16), epsilon=1e-4), *parts]
