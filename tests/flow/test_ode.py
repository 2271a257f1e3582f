import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.linalg import expm
from scipy.spatial.transform import Rotation

from manijax import flow, train
from manijax import geometry as g
from manijax.nn import Exponential, Projected

START = np.array([2, -3, 6]) / 7


def spin(x, t, xp=jnp):
    return xp.stack([x[..., 1] + t, xp.sin(2 * t) + 0 * x[..., 0], x[..., 0] * x[..., 2] + 1], -1)


def observed_order(solve, wanted):
    with jax.enable_x64():
        coarse, fine = (np.linalg.norm(solve(steps) - wanted) for steps in (16, 32))
    return np.log2(coarse / fine)


def exact(rate):
    return solve_ivp(rate, (0, 2), START, "DOP853", rtol=1e-13, atol=1e-13).y[:, -1]


@pytest.mark.parametrize(
    ("solver", "order"), [("euler", 1), ("midpoint", 2), ("heun", 2), ("bosh3", 3), ("tsit5", 5)]
)
def test_projected_solvers_keep_their_order(solver, order):
    wanted = exact(lambda t, x: spin(x, t, np) - x * (x @ spin(x, t, np)))
    got = observed_order(
        lambda n: flow.solve(spin, START, g.Sphere(3), t1=2.0, steps=n, solver=solver), wanted
    )
    assert order - 0.3 < got < order + 1.2


@pytest.mark.parametrize("order", [1, 2, 4])
def test_exponential_solvers_keep_their_order(order):
    wanted = exact(lambda t, x: np.cross(spin(x, t, np), x))
    got = observed_order(
        lambda n: flow.solve_exponential(spin, START, g.Sphere(3), t1=2.0, steps=n, order=order),
        wanted,
    )
    assert got == pytest.approx(order, abs=0.3)


def test_the_layers_are_the_two_euler_steps():
    manifold, dt = g.SO3(), 0.3
    x = manifold.sample(jax.random.key(0), (4,))
    v, c = jnp.sin(3 * x), jnp.cos(x[..., 0])
    stepped = flow.solve(lambda *_: v, x, manifold, t1=dt, steps=1, solver="euler")
    layer = Projected(manifold)(x, dt * manifold.project_tangent(x, v))
    np.testing.assert_allclose(stepped, layer, atol=2e-6)
    stepped = flow.solve_exponential(lambda *_: c, x, manifold, t1=dt, steps=1, order=1)
    np.testing.assert_allclose(stepped, Exponential(manifold, dt)(x, c), atol=2e-6)


@pytest.mark.parametrize("manifold", [g.SE3(), g.TracePSD(3), g.ClosedBall(3)], ids=repr)
def test_still_feasible_after_ten_thousand_steps(manifold):
    x = manifold.sample(jax.random.key(0), (2,))
    push = jax.random.normal(jax.random.key(1), x.shape)
    options = {"t1": 50.0, "steps": 10_000, "path": True}
    paths = [
        flow.solve(lambda x, t: push * jnp.cos(t / 3) + x, x, manifold, solver="euler", **options)
    ]
    if isinstance(manifold, g.GroupAction):
        paths += [flow.solve_exponential(lambda *_: jnp.ones(6), x, manifold, order=1, **options)]
    for path in paths:
        assert path.shape == (10_001, *x.shape) and np.abs(path[-1] - x).max() > 0.1
        assert manifold.violation(path).max() < 1e-5


@pytest.mark.parametrize("sign", [1, -1])
def test_a_point_crosses_a_disc_and_then_slides_along_its_edge(sign):
    """It meets the edge at t = 0.8, and from then on its angle obeys θ' = -sin θ."""
    wind, start = sign * jnp.array([1.0, 0]), jnp.array([0, 0.6])
    path = flow.solve(lambda *_: wind, start, g.ClosedBall(2), t1=2.0 * sign, steps=400, path=True)
    angle = 2 * np.arctan(np.exp(-1.2) / 3)
    np.testing.assert_allclose(path[100], [0.5, 0.6], atol=1e-5)
    np.testing.assert_allclose(path[-1], [np.cos(angle), np.sin(angle)], atol=1e-4)


def test_a_group_with_no_projection():
    group = g.MatrixGroup([[[1, 0], [0, -1]], [[0, 1], [0, 0]], [[0, 0], [1, 0]]])
    end = flow.solve_exponential(lambda *_: jnp.array([0.3, 1, -2]), jnp.eye(2), group, steps=10)
    np.testing.assert_allclose(end, expm([[0.3, 1], [-2, -0.3]]), atol=1e-5)
    with pytest.raises(TypeError, match="project"):
        flow.solve(spin, jnp.eye(2), group)


def test_a_field_is_learned_through_the_solver():
    truth = np.array([0.3, -0.5, 0.8])
    x = g.Sphere(3).sample(jax.random.key(0), (32,))
    y = np.float32(Rotation.from_rotvec(truth).apply(np.array(x)))

    def loss(w, batch, key=None):
        end = flow.solve(lambda p, t: jnp.cross(w, p), batch[0], g.Sphere(3), steps=20)
        return jnp.mean((end - batch[1]) ** 2)

    config = train.Config(epochs=200, learning_rate=0.05)
    np.testing.assert_allclose(
        train.fit(jnp.zeros(3), loss, (x, y), None, config)[0], truth, atol=5e-3
    )
    forward, reverse = (jax.jit(d(loss))(jnp.ones(3), (x, y)) for d in (jax.jacfwd, jax.jacrev))
    np.testing.assert_allclose(forward, reverse, atol=1e-5)
