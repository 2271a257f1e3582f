"""Orthonormal frames: d×p matrices with orthonormal columns."""

from dataclasses import dataclass

import jax
from jaxtyping import Float, PRNGKeyArray

from manijax._core.arrays import (
    AnyArray,
    at_least,
    expect,
    frame_tangent,
    frobenius,
    kernel,
    method,
    orthonormality_error,
    scaled,
)
from manijax.geometry import son
from manijax.geometry._polar import Frames, FramesLike, polar
from manijax.geometry.protocols import Scalars, Step

__all__ = ["Stiefel", "exp_step", "project"]


def _expect_tall(name: str, u: FramesLike) -> None:
    if u.ndim < 2 or not u.shape[-2] >= u.shape[-1] > 0:
        raise ValueError(f"{name} must have shape (..., d, p) with d >= p, got {u.shape}")


@kernel
def project(u: FramesLike) -> Frames:
    """The nearest frame, ``U Vᵀ`` of the thin SVD; one of the nearest if ``u`` lacks rank."""
    _expect_tall("u", u)
    return polar(u, False)


@kernel
def exp_step(x: FramesLike, c: Float[AnyArray, "*batch m"], dt: Step = 1.0) -> Frames:
    """Rotate the frame by ``son.exp(dt * c)``, where ``c`` has d(d - 1)/2 entries."""
    _expect_tall("x", x)
    return son.rotate(x, scaled(dt, c))


@jax.tree_util.register_static
@dataclass(frozen=True)
class Stiefel:
    """Frames of ``p`` orthonormal columns in ``d`` dimensions, with the Frobenius distance."""

    d: int
    p: int

    def __post_init__(self) -> None:
        at_least(1, p=self.p)
        at_least(max(self.p, 2), d=self.d)

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.d, self.p)

    @property
    def algebra_dim(self) -> int:
        return son.algebra_dim(self.d)

    def project(self, u: FramesLike) -> Frames:
        expect(self.shape, u=u)
        return project(u)

    def exp_step(
        self, x: FramesLike, coefficients: Float[AnyArray, "*batch m"], dt: Step = 1.0
    ) -> Frames:
        expect(self.shape, x=x)
        return exp_step(x, coefficients, dt)

    @method
    def project_tangent(self, x: FramesLike, v: FramesLike) -> Frames:
        expect(self.shape, x=x, v=v)
        return frame_tangent(x, v)

    @method
    def violation(self, x: FramesLike) -> Scalars:
        expect(self.shape, x=x)
        return orthonormality_error(x)

    @method
    def distance(self, x: FramesLike, y: FramesLike) -> Scalars:
        expect(self.shape, x=x, y=y)
        return frobenius(x - y)

    def sample(self, key: PRNGKeyArray, shape: tuple[int, ...] = ()) -> Frames:
        """Uniform frames."""
        return project(jax.random.normal(key, (*shape, *self.shape)))
