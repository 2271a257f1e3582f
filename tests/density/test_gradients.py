"""Derivatives of densities, of their samples and of their means, against closed forms."""

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from flax import nnx
from scipy import special, stats
from scipy.spatial.transform import Rotation

from manijax import density, nn
from manijax import geometry as g
from manijax.density import Bingham, Mixture, Placed, StudentT, Uniform, VonMisesFisher
from tests.models import shaken

KEY = jax.random.key(0)
EYE = np.eye(3, dtype="f4")
Z = EYE[2]
R = np.float32(Rotation.random(3, rng=0).as_matrix())


def mean_cosine(d, k):
    """Of a von Mises-Fisher density."""
    with mpmath.workdps(40):
        k = mpmath.mpf(float(k)) + 1e-15

        def ratio(k):
            return mpmath.besseli(d / 2, k) / mpmath.besseli(d / 2 - 1, k)

        a = ratio(k)
        return float(a), float(1 - a), float(1 - a * a - (d - 1) * a / k)


def test_matrix_fisher_at_equal_eigenvalues():
    w = np.float32(np.random.default_rng(0).normal(size=(200, 3)))

    def score(w):
        return density.matrix_fisher(5 * g.so3.exp(w)).log_prob(EYE)

    angle = np.linalg.norm(w, axis=1, keepdims=True)
    slopes = jax.jit(jax.vmap(jax.grad(score)))(w)
    np.testing.assert_allclose(slopes, -10 * np.sin(angle) * w / angle, atol=2e-4)


def test_matrix_fisher_at_zero_has_the_cumulants_of_a_uniform_rotation():
    """The trace of one has the cumulants 0, 1 and 1."""

    def log_normaliser(k):
        return 3 * k - density.matrix_fisher(k * R[0]).log_prob(R[0])

    found = []
    for _ in range(3):
        log_normaliser = jax.jacfwd(log_normaliser)
        found.append(log_normaliser)
    np.testing.assert_allclose(jax.jit(lambda: [f(0.0) for f in found])(), [0, 1, 1], atol=1e-4)


def test_matrix_fisher_at_any_concentration():
    k = np.float32([0.01, 3, 1e3, 1e6])
    slope = jax.grad(lambda k: density.matrix_fisher(k[:, None, None] * R[0]).log_prob(R[0]).sum())

    def log_peak(k):
        return 2 * k - mpmath.log(mpmath.besseli(0, 2 * k) - mpmath.besseli(1, 2 * k))

    with mpmath.workdps(40):
        wanted = [float(mpmath.diff(log_peak, float(one))) for one in k]
    np.testing.assert_allclose(jax.jit(slope)(k), wanted, 1e-4)


@pytest.mark.parametrize("d", [2, 3, 50])
def test_von_mises_fisher_and_its_samples_at_any_concentration(d):
    k = np.float32([0, 1e-3, 2, 300, 1e8])
    mean = np.eye(d, dtype="f4")[0]

    def both(k):
        p = VonMisesFisher(mean, k)
        return p.log_prob(mean), -jnp.square(p.sample(KEY, (8000,)) - mean).sum(-1).mean(0) / 2

    peak, samples = jax.jit(lambda k: jax.jvp(both, (k,), (k * 0 + 1,))[1])(k)
    _, drop, variance = np.transpose([mean_cosine(d, one) for one in k])
    np.testing.assert_allclose(peak, drop, 1e-4)
    np.testing.assert_allclose(samples, variance, 0.05)


def test_a_student_t_and_its_samples_in_the_degrees_of_freedom():
    freedom = np.float32([0.5, 3, 100, 1e4])

    def both(freedom):
        p = StudentT(np.zeros(1), np.eye(1), freedom, g.Euclidean(1))
        return p.log_prob(np.full(1, 2.0)), density.student_t.draw_precision(KEY, freedom + rows)

    rows = np.zeros((50, 1), "f4")
    (_, drawn), (score, moved) = jax.jit(lambda n: jax.jvp(both, (n,), (n,)))(freedom)
    n = freedom.astype(float)
    up, down = 1.001 * n, 0.999 * n
    np.testing.assert_allclose(
        score, (stats.t(up).logpdf(2) - stats.t(down).logpdf(2)) / 2e-3, 5e-3
    )
    share = stats.chi2(n).cdf(drawn * n)
    wanted = (stats.chi2(up).ppf(share) / up - stats.chi2(down).ppf(share) / down) / 2e-3
    np.testing.assert_allclose(moved, wanted, 5e-3, 1e-5)


def test_the_slope_of_matrix_fisher_samples_is_their_covariance():
    """In an exponential family it is. The first has equal eigenvalues, and the second all."""
    f = np.float32([3 * R[0], 0 * EYE, np.diag([1.5, 1, 0.5])])
    way = np.float32([R[1], R[2], f[2]])
    grid = np.asarray(density.rotation_grid(3), float)
    along = np.einsum("kij,nij->nk", way, grid)
    weights = special.softmax(np.einsum("kij,nij->nk", f, grid), 0)
    wanted = np.einsum("nk,nij->kij", weights * (along - (weights * along).sum(0)), grid)

    def mean(t):
        return density.matrix_fisher(f + t * way).sample(KEY, (8000,)).mean(0)

    np.testing.assert_allclose(jax.jit(jax.jacfwd(mean))(0.0), wanted, atol=0.025)
    with pytest.raises(TypeError, match="no second derivative"):
        jax.eval_shape(jax.grad(jax.grad(lambda t: mean(t).sum())), 0.0)


def test_a_sharp_bingham_has_the_sample_slopes_of_a_gaussian():
    def variances(z):
        q = g.quaternion.from_matrix(Bingham(np.eye(4), z).sample(KEY, (4000,)))
        return jnp.square(q).mean(0)[:3]

    z = np.float32([1e5, 1e5, 1e6, 0])
    slopes = jax.jit(jax.jacfwd(variances))(z)[:, :3]
    np.testing.assert_allclose(-2 * slopes * np.outer(z[:3], z[:3]), EYE, atol=0.07)


def poles(chance):
    return Mixture(
        (VonMisesFisher(Z, 1e4), VonMisesFisher(-Z, 1e4)), jnp.array([chance, 1 - chance])
    )


def test_a_weight_of_zero_has_its_slope():
    def score(w):
        return Mixture((Uniform(g.Sphere(3)), VonMisesFisher(Z, 2.0)), w).log_prob(Z)

    ratio = 4 * np.pi * stats.vonmises_fisher(Z, 2).pdf(Z)
    np.testing.assert_allclose(
        jax.jit(jax.grad(score))(np.float32([1, 0])), [0, ratio - 1], 0, 1e-5
    )


def test_other_samples_refuse_a_derivative_and_a_mean_has_one():
    def height(chance):
        return poles(chance).sample(KEY, (8,))[:, 2].mean()

    for derivative in (jax.grad(height), jax.jit(jax.jacfwd(height))):
        with pytest.raises(TypeError, match="not reparameterised.*expectation.*stop_gradient"):
            derivative(0.3)
    before = jax.grad(lambda c: c * jax.lax.stop_gradient(poles(c)).sample(KEY, (8,))[:, 2].mean())
    after = jax.grad(lambda c: c * jax.lax.stop_gradient(height(c)))
    assert before(0.3) == after(0.3) == height(0.3)
    slope = jax.grad(lambda c: density.expectation(poles(c), lambda x: x[2], KEY, 8192))
    assert jax.jit(slope)(0.3) == pytest.approx(2, abs=0.05)


def test_the_chance_of_an_event_has_its_slope():
    def chance(k):
        return density.expectation(VonMisesFisher(Z, k), lambda x: 1.0 * (x[2] > 0), KEY, 8192)

    # The chance of the near hemisphere is the logistic function of the concentration.
    wanted = special.expit(1), special.expit(1) * special.expit(-1)
    np.testing.assert_allclose(jax.jit(jax.value_and_grad(chance))(1.0), wanted, atol=0.012)


def test_a_mean_under_a_placed_model_follows_its_steps_as_they_move():
    options = {"conditional": density.Bins(3), "width": 4, "depth": 1, "heads": 1}
    model = shaken(nn.DensityModel(g.Sphere(2), rngs=nnx.Rngs(0), **options))
    angles = np.linspace(0, 2 * np.pi, 4800, endpoint=False) + 1e-4
    circle = np.float32(np.c_[np.cos(angles), np.sin(angles)])

    def placed(model, turn):
        frame = jnp.array([[jnp.cos(turn), -jnp.sin(turn)], [jnp.sin(turn), jnp.cos(turn)]])
        return Placed(model(), frame, np.ones(1))

    def estimate(model, turn):
        return density.expectation(placed(model, turn), lambda x: x[0], KEY, 2**15)

    def exact(model, turn):
        x = jnp.cos(angles + turn)
        return 2 * np.pi * jnp.mean(jnp.exp(model().log_prob(circle)) * x)

    found, wanted = (jax.jit(jax.grad(f, (0, 1)))(model, 0.0) for f in (estimate, exact))
    assert abs(wanted[1]) > 0.05 and found[1] == pytest.approx(wanted[1].item(), abs=0.015)
    np.testing.assert_allclose(
        found[0].sheet_output.bias[...], wanted[0].sheet_output.bias[...], 0, 0.01
    )


def test_entropies_in_closed_form():
    k = np.float32([0.5, 30, 1e4])
    wanted = [stats.vonmises_fisher(Z, float(one)).entropy() for one in k]
    np.testing.assert_allclose(density.entropy(VonMisesFisher(Z, k), KEY, 1), wanted, atol=1e-4)
    freedom = np.float32([1, 39, 41, 1e4])
    found = density.entropy(StudentT(Z, 2 * R[0], freedom, g.Euclidean(3)), KEY, 1)
    wanted = [stats.multivariate_t(Z, 4 * EYE, float(one)).entropy() for one in freedom]
    np.testing.assert_allclose(found, wanted, atol=1e-4)
    assert density.entropy(Uniform(g.SO3()), KEY) == pytest.approx(np.log(np.pi**2))


@pytest.mark.parametrize(
    ("family", "grid"),
    [
        (lambda a: VonMisesFisher(a[0], 3 * jnp.linalg.norm(a[1])), density.sphere_grid),
        (lambda a: density.matrix_fisher(a), density.rotation_grid),
    ],
    ids=["directions", "rotations"],
)
def test_a_divergence_in_closed_form_and_its_gradient_are_the_integrals(family, grid):
    x = grid(3)

    def integral(a, b):
        ours, theirs = family(a).log_prob(x), family(b).log_prob(x)
        return jax.nn.softmax(ours) @ (ours - theirs)

    def closed(a, b):
        return density.kl_divergence(family(a), family(b), KEY, 1)

    found, wanted = (
        jax.tree.leaves(jax.jit(jax.value_and_grad(f, (0, 1)))(R[0], R[1]))
        for f in (closed, integral)
    )
    for ours, theirs in zip(found, wanted):
        np.testing.assert_allclose(ours, theirs, atol=0.01)


def test_an_estimated_divergence_has_the_gradient_of_the_closed_form():
    def divergence(k, alone):
        p, q = VonMisesFisher(Z, k[0]), VonMisesFisher(R[0], k[1])
        return density.kl_divergence(p if alone else Mixture((p, p), [1, 2]), q, KEY, 8192)

    found, wanted = (jax.jacfwd(divergence)(np.float32([2, 1]), alone) for alone in (False, True))
    np.testing.assert_allclose(found, wanted, atol=0.03)
    with pytest.raises(ValueError, match="on one set"):
        density.kl_divergence(Uniform(g.SO3()), Uniform(g.Sphere(3)), KEY)
