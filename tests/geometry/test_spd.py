import jax
import mpmath as mp
import numpy as np
import pytest
from scipy.linalg import eigvalsh, expm
from scipy.stats import special_ortho_group

from manijax.geometry import spd
from tests import reference as ref
from tests.geometry.derivatives import check, quickly

RANDOM = np.random.default_rng(0)


def with_spectrum(*values):
    q = special_ortho_group.rvs(len(values), random_state=RANDOM)
    return q * values @ q.T


def spectral(f, x):
    values, q = np.linalg.eigh((x + x.mT) / 2)
    return q * f(values)[..., None, :] @ q.mT


def hard(n):
    repeats = [[2] * n, [3, *[0.5] * (n - 1)], 1 + 1e-5 * np.arange(n), np.geomspace(4, 0.1, n)]
    return [np.eye(n), *(with_spectrum(*values) for values in repeats)]


@pytest.mark.parametrize(("name", "n"), [("exp", 2), ("log", 3), ("sqrt", 4)])
def test_matrix_functions_and_their_derivatives_at_equal_eigenvalues(name, n):
    check(
        lambda p, x: getattr(spd, name)(x + p.reshape(n, n)),
        lambda p, x: spectral(getattr(np, name), x + p.reshape(n, n)),
        [(x,) for x in hard(n)],
        n * n,
    )


def test_any_scale_and_mixed_units_keep_their_digits():
    def exact(f):
        def function(m):
            values, q = mp.eigsy(m)
            return q * mp.diag([f(v) for v in values]) * q.T

        return function

    x = spectral(np.abs, with_spectrum(1, 0.5, 0.3))
    units = [[1e-13] * 3, [1e13] * 3, [1, 1e-4, 1e-2], [1e-4, 1e-5, 1], [1, 1e-4, 1]]
    inputs = np.float32([np.outer(u, u) * (x + x.T) / 2 for u in units])
    for x, log, root in zip(inputs, spd.log(inputs), spd.sqrt(inputs)):
        ref.assert_close(log, ref.value(exact(mp.log), x), 1e-5)
        ref.assert_close(root, ref.value(exact(mp.sqrt), x), 1e-5)


def test_matrices_outside_the_set_give_nan_alone():
    singular, indefinite = np.outer([1, 2, 3], [1, 2, 3]), np.diag([1, 1, -1])
    x = np.float32([np.eye(3), singular, 0 * singular, indefinite, np.diag([1, np.inf, 1])])
    np.testing.assert_array_equal(np.isnan(spd.sqrt(x)).sum((1, 2)), [0, 0, 0, 9, 9])
    ref.assert_close(spd.sqrt(x)[1], singular / 14**0.5, 1e-3)
    np.testing.assert_array_equal(np.isnan(spd.log(x)).sum((1, 2))[[0, 2, 3, 4]], [0, 9, 9, 9])


def affine(x, y):
    return np.linalg.norm(np.log(eigvalsh((y + y.T) / 2, (x + x.T) / 2)))


def test_derivatives_of_the_affine_distance():
    def of(f):
        return lambda p, x, y: f(x + p[:9].reshape(3, 3), y + p[9:].reshape(3, 3))

    x = with_spectrum(2, 1, 0.5)
    cases = [(x, 1.1 * x), (x, 3 * x), *((x, y) for y in hard(3))]
    check(of(spd.distance), of(affine), cases, 18)


@pytest.mark.parametrize("n", [3, 5])
def test_distances_match_scipy_near_and_far(n):
    x, y = (spectral(np.exp, u) for u in RANDOM.normal(size=(2, n, n)) / 2)
    pairs = np.float32(
        [(x, x), (x, x + 1e-5 * y), (x, y), (1e-27 * x, 1e-27 * y), (1e30 * x, 1e-30 * y)]
    )
    got = quickly(lambda x, y: (spd.distance(x, y), spd.log_euclidean_distance(x, y)))(
        *pairs.swapaxes(0, 1)
    )
    pairs = np.float64(pairs)
    np.testing.assert_allclose(got[0], [affine(*pair) for pair in pairs], 1e-5, 1e-12)
    logs = spectral(np.log, pairs)
    np.testing.assert_allclose(
        got[1], np.linalg.norm(logs[:, 0] - logs[:, 1], axis=(1, 2)), 1e-5, 2e-6
    )


def test_projections_have_a_cholesky_factor():
    u = np.concatenate([RANDOM.normal(size=(3000, 3, 3)), RANDOM.integers(-1, 2, (3000, 3, 3))])
    x = spd.project(u)
    assert np.isfinite(np.linalg.cholesky(np.asarray(x))).all()
    np.testing.assert_allclose(x[:3000], spectral(lambda v: np.maximum(v, 0), u[:3000]), atol=1e-5)


def test_a_step_is_a_congruence():
    x, g = with_spectrum(2, 0.5), expm(np.array([[1, 2 / 2**0.5], [2 / 2**0.5, 3]]) * 0.1 / 2)
    ref.assert_close(quickly(spd.exp_step)(x, np.array([1, 2, 3]), 0.1), g @ x @ g, 1e-6)


def test_float64():
    x = with_spectrum(3, 1e-3, 1e-3)
    with jax.enable_x64():
        log, back = quickly(lambda x: (spd.log(x), spd.exp(spd.log(x))))(x)
        ref.assert_close(log, spectral(np.log, x), 1e-12)
        ref.assert_close(back, x, 1e-13)


def mp_log(m):
    values, q = mp.eigsy(m)
    return q * mp.diag([mp.log(v) for v in values]) * q.T


def mp_affine(x, y):
    back = mp.cholesky(x) ** -1
    return mp.norm([mp.log(v) for v in mp.eigsy(back * y * back.T, eigvals_only=True)])


def ill_conditioned(n, dtype):
    """Pairs of condition 1e6: with many or few small eigenvalues, far apart or near."""
    spectra = np.geomspace(1, 1e-6, n), [1, *[1e-6] * (n - 1)], [*[1] * (n - 1), 1e-6]
    x, y = (np.array([with_spectrum(*values) for values in spectra * 2]) for _ in range(2))
    y = np.concatenate([y[1:4], 1.001 * x[3:5], x[5:] + 1e-6 * y[:1]])
    return dtype(x + x.mT), dtype(y + y.mT)


@pytest.mark.parametrize(
    ("n", "dtype"), [(2, np.float32), (3, np.float32), (8, np.float32), (4, np.float64)]
)
def test_distances_are_right_and_symmetric_at_a_condition_of_a_million(n, dtype):
    x, y = ill_conditioned(n, dtype)
    pairs = [[mp.matrix(np.float64(m).tolist()) for m in pair] for pair in zip(x, y)]
    affine = [float(mp_affine(a, b)) for a, b in pairs]
    flat = [float(mp.mnorm(mp_log(a) - mp_log(b), "f")) for a, b in pairs]
    tolerance = 1e-5 if dtype == np.float32 else 1e-9
    with jax.enable_x64(dtype == np.float64):
        for ends in ((x, y), (y, x)):
            np.testing.assert_allclose(spd.distance(*ends), affine, tolerance)
            np.testing.assert_allclose(
                quickly(spd.log_euclidean_distance)(*ends), flat, 0, 3 * tolerance
            )


def test_the_gradient_of_the_distance_at_a_condition_of_a_million():
    x, y = (m[:3] for m in ill_conditioned(3, np.float32))
    got = quickly(jax.vmap(jax.grad(spd.distance)))(x, y)
    for gradient, a, b in zip(got, x, y):
        other = mp.matrix(np.float64(b).tolist())
        wanted = ref.jacobian(lambda m, b=other: mp.matrix([mp_affine((m + m.T) / 2, b)]), a)
        ref.assert_close(gradient, wanted[0, 0], 1e-4)


def test_the_distance_to_a_matrix_outside_the_set_is_nan():
    outside = np.float32([np.diag([1, 1, -1]), np.diag([1, 1, 0]), np.full((3, 3), np.inf)] * 2)
    inside = np.float32([np.eye(3)] * 6)
    assert np.isnan(spd.distance(outside, inside)).all()
    assert np.isnan(spd.distance(inside, outside)).all()


def test_an_exported_distance_keeps_its_digits_at_any_batch_size():
    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("batch, 2, 2"), np.float32)
    with jax.numpy_dtype_promotion("strict"):
        exported = jax.export.export(spd.distance, platforms=["cpu", "cuda", "tpu"])(shape, shape)
    x = np.float32([[[2, 100], [100, 10001]], [[10001, 100], [100, 2]]])
    np.testing.assert_allclose(exported.call(x, x[::-1]), affine(*np.float64(x)), 1e-6)
