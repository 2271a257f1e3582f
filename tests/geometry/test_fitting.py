import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from evo.core.geometry import umeyama_alignment
from scipy.spatial.transform import RigidTransform, Rotation

from manijax.geometry import se3, so3, sphere
from tests import reference as ref
from tests.geometry.derivatives import check, quickly, turned

RANDOM = np.random.default_rng(0)
TURN = Rotation.from_rotvec([0.3, 1, -2])
WEIGHTS = np.array([1, 2, 0.5, 3])


def around(spread):
    return (Rotation.from_rotvec(spread * RANDOM.normal(size=(4, 3))) * TURN).as_matrix()


def karcher(r, weights):
    r = Rotation.from_matrix(r)
    m = r.mean(weights)
    for _ in range(25):
        m = m * Rotation.from_rotvec(np.average((m.inv() * r).as_rotvec(), 0, weights))
    return m.as_matrix()


def spherical(x, weights):
    """The geodesic mean is the direction of the points, each weighted by angle over sine."""
    m = weights @ x
    for _ in range(100):
        m /= np.linalg.norm(m)
        m = weights / np.sinc(np.arccos(np.clip(x @ m, -1, 1)) / np.pi) @ x
    return m / np.linalg.norm(m)


def test_means_of_poses_match_scipy():
    poses = RigidTransform.from_components(
        RANDOM.normal(size=(4, 5, 3)), Rotation.random(rng=0, shape=(4, 5))
    )
    weights = RANDOM.uniform(size=(4, 5))
    got = se3.mean(poses.as_matrix(), 1e-30 * weights)
    ref.assert_close(got, poses.mean(weights, axis=0).as_matrix(), 1e-5)
    weights[0, 1], weights[:, 2] = -1, 0
    spoiled = np.isnan(se3.mean(poses.as_matrix(), weights))
    np.testing.assert_array_equal(spoiled.sum((1, 2)), [0, 16, 16, 0, 0])


def test_derivatives_of_the_geodesic_mean_rotation():
    def of(f):
        return lambda p, r: f(turned(r, p[:12].reshape(4, 3)), WEIGHTS + p[12:])

    half_turns = Rotation.from_rotvec(np.outer([3, -3, 3.1, -2.9], [0, 0.6, 0.8])).as_matrix()
    cases = [(around(0),), (around(1e-4),), (around(0.8),), (half_turns,)]
    check(of(lambda r, w: so3.mean(r, w, geodesic=True)), of(karcher), cases, 16)


def test_derivatives_of_the_geodesic_mean_direction():
    def of(f):
        return lambda p, x: f(turned(x, p[:12].reshape(4, 3))[..., 0], WEIGHTS + p[12:])

    beyond_a_quarter_turn = np.array([[0, 0.6, -0.8], [0, 0, 1], [0.6, 0, 0.8], [0, 0.6, 0.8]])
    cases = [(around(spread)[..., :1],) for spread in (0, 1e-4, 0.6)]
    cases.append((beyond_a_quarter_turn[..., None],))
    check(of(lambda x, w: sphere.mean(x, w, geodesic=True)), of(spherical), cases, 16, 3e-4)


def test_opposite_directions_have_a_mean_with_a_finite_gradient():
    x = np.float32([[1, 0, 0, 0, 0], [0, 0.6, 0, 0.8, 0], [0, 0, 0, 0, np.nan]])
    mean, pull = quickly(lambda x: jax.vjp(lambda x: sphere.mean(x, geodesic=True), x))(
        np.stack([x, -x])
    )
    assert np.abs(np.sum(mean * x, 1)[:2]).max() < 1e-6 and np.isnan(mean[2]).all()
    np.testing.assert_allclose(np.linalg.norm(mean[:2], axis=1), 1, 1e-6)
    assert np.isfinite(quickly(lambda pull: pull(jnp.ones((3, 5)))[0])(pull)[:, :2]).all()


SQUARE = np.array([[1.0, 0, 0], [0, 1, 0], [-1, 0, 0], [0, -1, 0]])
TETRAHEDRON = np.array([[1.0, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]])


def test_vectors_align_as_in_scipy_at_any_scale():
    a, b, weights = *RANDOM.normal(size=(2, 20, 4, 3)), RANDOM.uniform(size=(20, 4))
    wanted = [Rotation.align_vectors(*given)[0].as_matrix() for given in zip(a, b, weights)]
    for scale in (1, 1e-30, 1e30):
        ref.assert_close(so3.align(scale * a, scale * b, weights), wanted, 1e-5)


def test_one_pair_gives_the_shortest_turn():
    a, b = RANDOM.normal(size=(2, 300, 1, 3))
    b[20:] = b[20:] * np.r_[np.geomspace(1e-2, 1e-9, 200), np.zeros(80)][:, None, None] - a[20:]
    r = np.float64(so3.align(a, b))
    wanted = [Rotation.align_vectors(*pair)[0].as_matrix() for pair in zip(a[:20], b[:20])]
    ref.assert_close(r[:20], wanted, 1e-5)
    a, b = (u / np.linalg.norm(u, axis=-1, keepdims=True) for u in (a, b))
    ref.assert_close(b @ r.mT, a, 3e-6)


def test_derivatives_of_an_alignment_where_singular_values_repeat():
    def ours(p, a, b):
        t, s = se3.align(a + p[:12].reshape(4, 3), b + p[12:].reshape(4, 3), scale=True)
        return jnp.hstack([t[:3, :3].ravel(), t[:3, 3], s])

    def exact(p, a, b):
        r, t, s = umeyama_alignment(
            (b + p[12:].reshape(4, 3)).T, (a + p[:12].reshape(4, 3)).T, True
        )
        return np.hstack([r.ravel(), t, s])

    cases = [(2 * TURN.apply(b) + [1, 2, 3], b) for b in (SQUARE, TETRAHEDRON + 1)]
    check(ours, exact, [*cases, (SQUARE, SQUARE), RANDOM.normal(size=(2, 4, 3))], 24)


def test_a_weight_counts_as_repeated_points():
    a, b = RANDOM.normal(size=(2, 4, 3))
    counts = np.array([1, 3, 0, 2])
    r, t, _ = umeyama_alignment(np.repeat(b, counts, 0).T, np.repeat(a, counts, 0).T)
    ref.assert_close(quickly(se3.align)(a, b, counts)[:3], np.c_[r, t], 1e-5)


def test_thin_sets_and_uneven_weights_fix_the_turn_about_their_long_axis():
    shapes = np.array([[1, 1, 1], [1e2, 1, 1], [1e3, 1, 0], [1e4, 1, 1]] * 5)[:, None]
    b = np.random.default_rng(1).normal(size=(20, 4, 3)) * shapes @ TURN.as_matrix()
    weights = np.ones((20, 4))
    weights[::4, 0] = 1e8
    got = so3.align(b @ TURN.as_matrix().T, b, weights)
    assert so3.distance(got, TURN.as_matrix()).max() < 3e-3


def padded_align(align):
    return lambda x, weights: align(x[:, :3], x[:, 3:], weights)


POINTS = RANDOM.normal(size=(4, 6))
FITS = {
    "so3.align": (padded_align(so3.align), POINTS),
    "se3.align": (padded_align(lambda *given: se3.align(*given, scale=True)[0]), POINTS),
    "se3.mean": (se3.mean, RigidTransform.from_exp_coords(POINTS / 3).as_matrix()),
    "sphere.mean": (functools.partial(sphere.mean, geodesic=True), 1 + POINTS[:, :3] / 3),
}


@pytest.mark.parametrize("name", FITS)
def test_an_item_of_weight_zero_has_no_effect_whatever_it_holds(name):
    f, x = FITS[name]

    @quickly
    def with_gradients(x, weights):
        result, pull = jax.vjp(f, x, weights)
        return result, *pull(jnp.cos(result))

    weights = WEIGHTS * [1, 1, 1, 0]
    clean = with_gradients(x, weights)
    ref.assert_close(clean[0], quickly(f)(x[:3], weights[:3]), 1e-5)
    assert np.abs(clean[1]).max() > 0.01 and not clean[1][3].any()
    for padding in (np.nan, np.inf, 1e30):
        spoilt = np.concatenate([x[:3], np.full_like(x[3:], padding)])
        for got, wanted in zip(with_gradients(spoilt, weights), clean):
            assert np.isfinite(got).all() and np.array_equal(got, wanted)


def test_one_pair_among_padding_gives_the_shortest_turn():
    a, b = POINTS[:, :3], POINTS[:, 3:]
    wanted = Rotation.align_vectors(a[1], b[1])[0].as_matrix()
    ref.assert_close(quickly(so3.align)(a, b, np.eye(4)[1]), wanted, 1e-6)
