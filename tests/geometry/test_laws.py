import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from manijax import geometry as g
from manijax.testing import check_manifold

AFFINE_LINE = g.MatrixGroup([[[1, 0], [0, 0]], [[0, 1], [0, 0]]])
SETS = [
    g.Sphere(2),
    g.Sphere(3),
    g.Stiefel(3, 2),
    g.Stiefel(5, 4),
    g.TracePSD(3, 2.0),
    g.TracePSD(4, nearest=True),
    g.SO3(),
    g.SE3(),
    g.SE2(),
    g.SPD(3),
    g.SO(4),
    AFFINE_LINE,
    g.ClosedBall(3, 0.5),
    g.Euclidean(2),
    g.Torus(2),
    g.Product(g.SO(2), g.Euclidean(1)),
    g.Power(g.Product(g.Sphere(2), g.ClosedBall(1)), 3),
]


@pytest.mark.parametrize("manifold", SETS, ids=lambda m: repr(m)[:40])
def test_every_set_obeys_the_laws(manifold):
    assert not jax.tree.leaves(manifold), "a set is a static pytree"
    check_manifold(manifold)


def straight(u):
    """The right value and first derivative, but no second."""
    here = jax.lax.stop_gradient(u)
    return sum(jax.jvp(g.sphere.project, (here,), (u - here,)))


def divided(x):
    """It makes an array from a shape, which knows nothing of the batch's sharding."""
    return jnp.concatenate([x, jnp.ones(x.shape, x.dtype)], -1).sum(-1)


@pytest.mark.parametrize(
    ("name", "faulty", "law"),
    [
        ("project", lambda _, u: u / jnp.linalg.norm(u, axis=-1, keepdims=True), "scale 0"),
        ("project", lambda _, u: -g.sphere.project(u), "leave points of the set alone"),
        ("project", lambda _, u: jax.lax.stop_gradient(g.sphere.project(u)), "finite differences"),
        ("project_tangent", lambda _, x, v: v, "must not leave the set"),
        ("project_tangent", lambda _, x, v: 0 * v, "keep all that is tangent"),
        ("distance", lambda _, x, y: jnp.linalg.norm(x - y, axis=-1), "itself must be 0"),
        ("exp_step", lambda _, x, c, dt=1.0: x + dt * c, "stay on the set"),
        ("project", lambda _, u: straight(u), "second derivative of project"),
        ("distance", lambda _, x, y: g.sphere.distance(x, y) + 0 * divided(x), "explicit axes"),
    ],
)
def test_a_faulty_set_is_caught(name, faulty, law):
    with pytest.raises(AssertionError, match=law):
        check_manifold(type("Faulty", (g.Sphere,), {name: faulty})(2))


def test_composites_have_only_what_all_factors_have():
    assert isinstance(g.Power(g.SO3(), 5), g.GroupAction)
    assert isinstance(g.Product(g.SO3(), g.TracePSD(2)), g.Manifold)
    assert not isinstance(g.Product(g.SO3(), g.TracePSD(2)), g.GroupAction)
    assert not isinstance(g.Power(AFFINE_LINE, 2), g.Projector)
    assert dataclasses.replace(g.Power(g.SO3(), 5), n=2).algebra_dim == 6
    assert len({g.Product(g.SO3(), g.Sphere(3)), g.Product(g.SO3(), g.Sphere(3))}) == 1


def test_a_backbone_steps_each_rotation_by_its_own_coefficients():
    backbone = g.Power(g.SO3(), 2)
    x = backbone.sample(jax.random.key(0), (2,))
    c = np.float32([[0, 0, 0, 0, 0, 1], [0, 0, 0, 0, 0, 1]])
    moved = backbone.exp_step(x, c, np.float32([0.5, 2]))
    np.testing.assert_allclose(moved[:, 0], x[:, 0], atol=1e-6)
    np.testing.assert_allclose(backbone.distance(x, moved), [0.5, 2], atol=1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: g.so3.project(np.eye(4)), r"\(\.\.\., 3, 3\), got \(4, 4\)"),
        (lambda: g.se3.exp(np.ones(3)), r"\(\.\.\., 6\)"),
        (lambda: g.stiefel.project(np.ones((2, 3))), "d >= p"),
        (lambda: g.psd.project(np.ones((2, 3))), "must have shape"),
        (lambda: g.Sphere(3).project(np.ones(4)), r"\(\.\.\., 3\)"),
        (lambda: g.sphere.exp_step(np.ones(4), np.ones(3)), r"\(\.\.\., 6\)"),
        (lambda: g.TracePSD(3, 0), "positive"),
        (lambda: g.MatrixGroup(np.asarray(g.so3.hat(np.eye(3)))[:2]), "Lie algebra"),
        (lambda: g.MatrixGroup([np.eye(2), 2 * np.eye(2)]), "independent"),
    ],
)
def test_mistakes_name_what_was_expected(call, message):
    with pytest.raises(ValueError, match=message):
        call()
