import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx
from scipy.linalg import expm
from scipy.spatial.transform import Rotation

from manijax import geometry as g
from manijax.optim import riemannian_adam, riemannian_sgd

RANDOM = np.random.default_rng(0)


def minimise(optimiser, loss, params, steps):
    def step(carry, _):
        updates, state = optimiser.update(jax.grad(loss)(carry[0]), carry[1], carry[0])
        return (optax.apply_updates(carry[0], updates), state), None

    return jax.jit(lambda p: jax.lax.scan(step, (p, optimiser.init(p)), length=steps)[0][0])(params)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (riemannian_sgd(0.01, {"x": g.Sphere(3)}, 0.9), optax.sgd(0.01, 0.9)),
        (
            riemannian_adam(lambda k: 0.1 / (k + 1), {"x": g.Sphere(3)}),
            optax.adam(lambda k: 0.1 / (k + 1)),
        ),
    ],
)
def test_ordinary_parameters_move_as_in_optax(ours, theirs):
    def loss(p):
        return jnp.sum(p["x2"] ** 4) + p["x"][1]

    start = {"x": np.eye(3)[0], "x2": np.array([1, -2, 0.5])}
    got, wanted = (minimise(optimiser, loss, start, 5) for optimiser in (ours, theirs))
    chex.assert_trees_all_close(got["x2"], wanted["x2"], rtol=1e-5)
    assert np.linalg.norm(got["x"]) == pytest.approx(1, 1e-6) and got["x"][1] < -0.05


def test_adam_finds_known_minima_on_each_kind_of_set():
    """An eigenvector, a point on a boundary, a sample covariance at a tiny scale, and a map."""
    a, covariance = np.diag([3.0, 1, 2]), 1e-12 * np.array([[4.0, 1], [1, 0.5]])
    line, pair = (
        g.MatrixGroup([[[1, 0], [0, 0]], [[0, 1], [0, 0]]]),
        g.Product(g.Sphere(3), g.ClosedBall(2)),
    )
    target = expm([[0.5, 1], [0, 0]])

    def loss(p):
        x, y = pair.split(p["pairs"])
        fit = (
            jnp.trace(jnp.linalg.solve(p["more"][0], covariance))
            + jnp.linalg.slogdet(p["more"][0])[1]
        )
        return (
            jnp.sum(x @ a * x)
            + jnp.sum((y - np.array([3, 4])) ** 2)
            + fit
            + jnp.sum((p["more"][1] - target) ** 2)
        )

    start = {
        "pairs": np.array([[0.6, 0.8, 0, 0, 0], [0, 0.6, 0.8, -1, 0]]),
        "more": (1e-12 * np.eye(2), np.eye(2)),
    }
    sets = {"pairs": g.Power(pair, 2), "more": (g.SPD(2), line)}
    end = minimise(riemannian_adam(optax.cosine_decay_schedule(0.2, 400), sets), loss, start, 400)
    np.testing.assert_allclose(end["pairs"], [[0, 1, 0, 0.6, 0.8]] * 2, atol=1e-4)
    np.testing.assert_allclose(end["more"][0], covariance, 1e-4)
    np.testing.assert_allclose(end["more"][1], target, atol=1e-4)


def test_a_flax_model_with_a_rotation_beside_a_bias():
    class Model(nnx.Module):
        def __init__(self):
            self.turn, self.bias = nnx.Param(jnp.eye(3)), nnx.Param(jnp.zeros(3))

    x, truth = RANDOM.normal(size=(30, 3)), Rotation.from_rotvec([1, 0.5, -1])
    model = Model()
    optimiser = nnx.Optimizer(model, riemannian_sgd(0.5, {"turn": g.SO3()}, 0.5), wrt=nnx.Param)

    @nnx.jit
    def step(model, optimiser):
        gradient = nnx.grad(lambda m: jnp.mean((x @ m.turn.T + m.bias - truth.apply(x) - 1) ** 2))
        optimiser.update(model, gradient(model))

    for _ in range(60):
        step(model, optimiser)
    np.testing.assert_allclose(model.turn[...], truth.as_matrix(), atol=1e-5)
    np.testing.assert_allclose(model.bias[...], 1, atol=1e-5)


@pytest.mark.parametrize(
    ("sets", "message"),
    [
        ({"tunr": g.SO3()}, "no parameter is named 'tunr'"),
        ({"turn": g.SE3()}, r"'turn' must have shape \(\.\.\., 4, 4\)"),
        ({"turn": "SO3"}, "expected a set"),
    ],
)
def test_mistakes_are_named(sets, message):
    with pytest.raises((ValueError, TypeError), match=message):
        riemannian_adam(0.1, sets).init({"turn": np.eye(3)})
