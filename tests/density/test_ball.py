import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from scipy.special import logsumexp

from manijax.density import Bins, ball

RANDOM = np.random.default_rng(0)
Q = Rotation.random(4096, rng=0).as_quat(canonical=True).astype(np.float32)


def by_the_slides(logits, q):
    """In float64: the softmax over the legal bins, over the legal width, times w."""
    q = q.astype(float) / np.linalg.norm(q.astype(float))
    edges = np.linspace(-1, 1, logits.shape[1] + 1)
    total = np.log(q[3])
    for k in range(3):
        limit = np.sqrt(1 - q[:k] @ q[:k])
        widths = np.diff(edges.clip(-limit, limit))
        index = np.searchsorted(edges, q[k]) - 1
        total += logits[k, index] - logsumexp(logits[k, widths > 0]) - np.log(widths[index])
    return total


@pytest.mark.parametrize("bins", [1, 7, 500, 50_257])
def test_log_prob_follows_the_formula_for_q_and_minus_q(bins):
    logits = RANDOM.normal(size=(3, bins)).astype(np.float32)
    q = Q[:40]
    got = ball.log_prob(logits, np.stack([q, -q, 1.001 * q]))
    np.testing.assert_array_equal(got[0], got[1])
    # Within rounding of an edge, float32 may take the next bin.
    close = np.abs(got - np.array([by_the_slides(logits, one) for one in q])) < 1e-3
    assert close.mean() >= (0.95 if bins > 500 else 1)


@pytest.mark.parametrize("bins", [7, 8, 50_257])
@pytest.mark.parametrize("limit", [1, 0.3137, 1e-5])
def test_a_coordinate_integrates_to_one(bins, limit):
    smooth = np.float32(np.sin(np.linspace(0, 9, bins)) / 2)
    values = np.float32(limit * ((np.arange(1000) + 0.5) / 500 - 1))
    density = jnp.exp(jax.jit(Bins(bins).log_prob)(smooth, values, np.full(1000, limit, "f4")))
    assert 2 * limit * density.mean() == pytest.approx(1, abs=3e-3)


def test_edges_and_half_turns():
    logits = RANDOM.normal(size=(3, 8)).astype(np.float32)
    half_turns = np.float32([[1, 0, 0, 0], [1.0000001, 0, 0, 0], [0.6, -0.8, 0, 0], [0, 0, -1, 0]])
    edges = np.float32([[0, 0, 0, 1], [0.5, 0.5, 0.5, 0.5], [1, 0, 0, 1e-20], [0.6, 0.8, 0, 1e-4]])
    q = np.concatenate([half_turns, edges])
    assert np.all(ball.log_prob(logits, q)[:4] == -np.inf)
    assert np.isfinite(ball.log_prob(logits, q)[4:]).all()
    loss = ball.classification_loss(logits, q)
    assert np.isfinite(loss).all() and np.array_equal(loss, ball.classification_loss(logits, -q))
    for function in (ball.log_prob, ball.classification_loss):
        assert np.isfinite(jax.grad(lambda a, f=function: f(a, q).sum())(logits)).all()


def test_the_ball_and_back():
    np.testing.assert_allclose(ball.from_quaternion(-Q), Q[:, :3], atol=1e-6)
    inner = Q[Q[:, 3] > 0.1]
    np.testing.assert_allclose(ball.to_quaternion(inner[:, :3]), inner, atol=1e-5)
    with pytest.raises(ValueError, match=r"logits must have shape \(..., 3, bins\)"):
        ball.log_prob(np.zeros((4, 8)), Q[0])


TABLE = np.float32(np.random.default_rng(1).normal(size=(3, 4)))


def network(point):
    earlier = jnp.cumsum(point) - point
    return TABLE * (1 + 2 * earlier[:, None])


def cell(point):
    return np.floor(2 * np.asarray(point) + 2).astype(int) @ [16, 4, 1]


def test_samples_from_a_users_logits_follow_log_prob():
    q = Rotation.random(2**16, rng=1).as_quat(canonical=True).astype(np.float32)
    mass = np.exp(ball.log_prob(jax.vmap(network)(q[:, :3]), q)) * np.pi**2 / len(q)
    drawn = jax.jit(lambda key: ball.sample(key, network, (20_000,)))(jax.random.key(0))
    found = np.bincount(cell(drawn[:, :3]), minlength=64) / len(drawn)
    np.testing.assert_allclose(found, np.bincount(cell(q[:, :3]), mass, 64), atol=0.008)
    with pytest.raises(TypeError, match="not reparameterised"):
        jax.eval_shape(jax.grad(lambda a: ball.sample(jax.random.key(0), a)[0]), TABLE)


def test_a_full_beam_lists_every_cell_of_a_users_logits():
    q, scores = jax.jit(lambda: ball.top_k(network, 64))()
    assert np.exp(scores).sum() == pytest.approx(1, abs=1e-5) and np.all(scores[:-1] >= scores[1:])
    losses = ball.classification_loss(jax.vmap(network)(q[:8, :3]), q[:8])
    np.testing.assert_allclose(scores[:8], -losses, atol=1e-5)
