"""Densities with no network, and what is made of them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from scipy import optimize, special, stats
from scipy.spatial.transform import Rotation

import manijax
from manijax import density, nn
from manijax import geometry as g
from manijax.density import KernelEstimate, Mixture, Placed, StudentT, Symmetrised, VonMisesFisher
from manijax.testing import check_density
from tests.density.quadrature import integrates_to_one_and_samples_follow_it
from tests.models import shaken

KEY = jax.random.key(0)
RANDOM = np.random.default_rng(0)
R = np.float32(Rotation.random(3, rng=0).as_matrix())
MIXED = g.Product(g.Sphere(3), g.Torus(1), g.Euclidean(1))


def skewed(dim):
    return np.float32(0.9 * np.eye(dim) + 0.15 * np.random.default_rng(1).normal(size=(dim, dim)))


def pose(rotation, position):
    x = np.eye(4, dtype=np.float32)
    x[:3, :3] = rotation
    x[:3, 3] = position
    return x


@pytest.mark.parametrize(("space", "dim"), [(g.SE3(), 6), (MIXED, 4)], ids=["pose", "mixed"])
def test_a_placed_mixture_of_a_student_t_and_kernels_is_exact(space, dim):
    x = space.sample(KEY, (5,))
    widths = np.float32(RANDOM.uniform(0.7, 1.2, (3, dim)))
    kernels = KernelEstimate(x[:3], widths, space, np.float32([1, 2, 5]))
    both = Mixture((StudentT(x[3], skewed(dim), 5.0, space), kernels), [0.4, 0.6])
    placed = Placed(both, x[4], np.linspace(0.7, 1.2, dim, dtype=np.float32))
    integrates_to_one_and_samples_follow_it(placed, 2**17)


@pytest.mark.parametrize("freedom", [0.7, 4.0, 3e4])
def test_a_student_t_of_lengths_is_scipys(freedom):
    scale = np.float32([[1e-3], [1], [50]]) * skewed(3)
    centre = np.float32([0, 2, 30])
    ours = StudentT(centre, scale, freedom, g.Euclidean(3))
    x = np.asarray(ours.sample(KEY, (4000,)), float)
    z = np.linalg.solve(scale.astype(float), (x - centre).T).T
    wanted = stats.multivariate_t(np.zeros(3), df=freedom).logpdf(z) - np.linalg.slogdet(scale)[1]
    np.testing.assert_allclose(ours.log_prob(x), wanted, atol=1e-3, rtol=1e-5)
    assert stats.kstest(np.sum(z * z, 1) / 3, stats.f(3, freedom).cdf).pvalue > 1e-3


def test_a_student_t_on_poses_is_in_the_body_frame_and_its_fit_finds_it():
    scale = np.diag(np.float32([500, 20, 20, 0.01, 0.01, 0.2]))
    centre = pose(R[0], [1e4, 0, 0])
    x = np.asarray(StudentT(centre, scale, 4.0, g.SE3()).sample(KEY, (4000,)))
    body = np.linalg.inv(centre.astype(float)) @ x
    twist = np.c_[body[:, :3, 3], Rotation.from_matrix(body[:, :3, :3]).as_rotvec()]
    usual = stats.t(4).ppf(0.75) * np.diag(scale)
    np.testing.assert_allclose(np.median(np.abs(twist), 0), usual, rtol=0.08)
    found = StudentT.fit(x, g.SE3())
    np.testing.assert_allclose(np.linalg.norm(found.scale, axis=1), np.diag(scale), rtol=0.06)
    assert g.so3.distance(found.centre[:3, :3], R[0]) < 0.02 and found.freedom == 4
    # Facing every way, some poses lie opposite any centre.
    x = np.array(x)
    x[:, :3, :3] = Rotation.random(len(x), rng=0).as_matrix()
    x[:, :3, 3] = RANDOM.standard_cauchy((len(x), 1)) * RANDOM.normal(size=(len(x), 3))
    turns = np.linalg.norm(StudentT.fit(x, g.SE3()).scale[3:], axis=1)
    assert np.all((turns > 1) & (turns < 3))


@pytest.mark.parametrize("d", [2, 30])
def test_von_mises_fisher_in_any_dimension(d):
    mean = np.eye(d)[0]
    k = np.float32([0.5, 40, 1e4])
    ours = VonMisesFisher(mean, k)
    x = np.asarray(ours.sample(KEY, (3000,)), float)
    x /= np.linalg.norm(x, axis=-1, keepdims=True)
    scores = ours.log_prob(x)
    for j, theirs in enumerate(stats.vonmises_fisher(mean, float(one)) for one in k):
        np.testing.assert_allclose(scores[:, j], theirs.logpdf(x[:, j]), atol=2e-3)
        assert stats.ks_2samp(x[:, j, 0], theirs.rvs(3000, random_state=0)[:, 0]).pvalue > 1e-3
    wanted = stats.vonmises_fisher.fit(x[:, 1])[1]
    assert VonMisesFisher.fit(x[:, 1]).concentration == pytest.approx(wanted, rel=2e-3)


def test_kernels_on_angles_are_von_mises_and_repeats_do_not_shrink_them():
    angles = np.float32(stats.vonmises(20, np.pi).rvs((300, 1), random_state=0))
    ours = KernelEstimate.fit(np.r_[angles, angles], g.Torus(1))
    (width,) = np.asarray(ours.bandwidth, float)
    # Silverman's rule gives 0.076.
    assert 0.04 < width < 0.14
    x = np.linspace(-4, 4, 9)[:, None]
    wanted = special.logsumexp(stats.vonmises(width**-2).logpdf(x - angles.T), 1) - np.log(300)
    np.testing.assert_allclose(ours.log_prob(x), wanted, atol=1e-3, rtol=1e-4)
    assert abs(ours.mode()[0]) > np.pi - 0.15


def test_kernels_that_each_context_weighs_obey_the_laws():
    x = np.float32([[-1], [0], [4]])
    check_density(KernelEstimate(x, [[0.3], [1], [0.5]], g.Euclidean(1), [[1, 1, 0], [1, 2, 3]]))


def test_a_symmetrised_density_is_exact_invariant_and_has_every_copy():
    group = g.symmetry.group("D3")
    d = Symmetrised(density.matrix_fisher(6 * R[0]), group)
    integrates_to_one_and_samples_follow_it(d)
    np.testing.assert_allclose(d.log_prob(R[1] @ group), d.log_prob(R[1]), atol=1e-4)
    peaks, scores = d.top_k(7)
    assert np.isfinite(scores).tolist() == [True] * 6 + [False]
    assert g.so3.distance(peaks[:6, None], R[0] @ group).min(0).max() < 1e-3
    radius = density.credible_radius_deg(d, KEY, centre=R[0], count=8192, symmetries=group)
    assert radius == pytest.approx(np.degrees(stats.chi(3).ppf(0.9) / 12**0.5), rel=0.08)
    assert np.isnan(Symmetrised(d.base, 2 * group).log_prob(R[1]))


def test_a_symmetry_turns_a_pose_about_its_own_origin():
    base = StudentT(pose(R[0], [1, 2, 3]), 0.01 * np.eye(6), 5.0, g.SE3())
    d = Symmetrised(base, g.symmetry.group("C2"))
    turned = pose(R[0] * [-1, -1, 1], [1, 2, 3])
    np.testing.assert_allclose(d.log_prob(turned), base.log_prob(base.centre) - np.log(2), 1e-4)
    assert np.isnan(d.log_prob(turned.T)) and np.isnan(d.log_prob(0 * turned))


def test_a_network_mixes_with_simple_densities_and_the_mixture_is_saved(tmp_path):
    model = nn.DensityModel(
        g.SO3(), nn.Category(2), width=8, depth=1, frequencies=1, rngs=nnx.Rngs(0)
    )
    network = shaken(model)(np.arange(2))
    members = network, KernelEstimate(R[:2], 0.5, g.SO3()), density.matrix_fisher(4 * R[2])
    weights = np.float32([[0.5, 0.1], [0.25, 0.1], [0.25, 0.8]])
    manijax.save(tmp_path, Mixture(members, weights))
    loaded = manijax.load(tmp_path)
    each = np.stack(np.broadcast_arrays(*(member.log_prob(R[:, None]) for member in members)))
    wanted = special.logsumexp(each, 0, weights[:, None])
    np.testing.assert_allclose(loaded.log_prob(R[:, None]), wanted, atol=1e-4)
    np.testing.assert_allclose(loaded[1].log_prob(R), wanted[:, 1], atol=1e-4)


def test_a_mixture_finds_its_weights_and_lists_each_peak_once():
    x, y = np.float32([[1, 0, 0], [-1, 0, 0]])
    members = VonMisesFisher(x, 50.0), VonMisesFisher(x, 500.0), VonMisesFisher(y, 50.0)
    drawn = Mixture(members, [0.5, 0.3, 0.2]).sample(KEY, (4000,))
    found = Mixture.fit(members, drawn)
    np.testing.assert_allclose(found.weights, [0.5, 0.3, 0.2], atol=0.03)
    peaks, scores = found.top_k(3)
    np.testing.assert_allclose(peaks[:2], [x, y], atol=1e-6)
    assert scores[0] > scores[1] > scores[2] == -np.inf
    slope = jax.grad(lambda logits: Mixture(members, jax.nn.softmax(logits)).log_prob(x))
    assert np.isfinite(slope(np.float32([0, 0, -200]))).all()


def test_summaries_of_a_pose_keep_angles_and_lengths_apart():
    """Two rotations at one position, in millimetres."""
    centres = np.stack([pose(R[0], [0, 0, 0]), pose(R[1], [0, 0, 0])])
    both = StudentT(centres, np.diag(np.float32([80, 80, 80, 0.02, 0.02, 0.02])), 1e6, g.SE3())
    radius = stats.chi(3).ppf(0.9)
    turn = density.credible_radius_deg(both, KEY, count=4096)
    np.testing.assert_allclose(turn, np.degrees(0.02 * radius), rtol=0.04)
    np.testing.assert_allclose(density.credible_radius(both, KEY, count=4096), 80 * radius, 0.04)
    found = density.modes(Mixture((both[0], both[1]), [0.7, 0.3]), KEY, 3)
    np.testing.assert_allclose(found.weights, [0.7, 0.3, 0], atol=0.04)


def test_a_volume_in_many_dimensions():
    d = StudentT(np.zeros(24), 1e-3 * np.eye(24), 1e6, g.Euclidean(24))
    ball = 12 * np.log(np.pi * 1e-6 * stats.chi2(24).ppf(0.5)) - special.gammaln(13)
    region = density.highest_density_region(d, KEY, 0.5, log=True)
    assert region.volume == pytest.approx(ball, abs=0.4)


def test_a_peak_across_the_seam_is_one_mode():
    d = StudentT(jnp.array([np.pi, 0]), 0.05 * np.eye(2), 1e6, g.Torus(2))
    assert density.modes(d, KEY, 2).weights.tolist() == [1, 0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Mixture((VonMisesFisher(R[0], 1.0), density.matrix_fisher(R[0])), [1, 1]), "one"),
        (lambda: Mixture((density.matrix_fisher(R[0]),) * 2, [1]), "a weight for each"),
        (lambda: KernelEstimate(R, np.ones(2), g.SO3()), "bandwidth must broadcast"),
        (lambda: StudentT(R[0], np.eye(2), 4, g.SO3()), r"scale must have shape \(..., 3, 3\)"),
        (lambda: StudentT(R[0], np.eye(3), 4, g.Stiefel(3, 3)), "expected SO3"),
        (lambda: Symmetrised(StudentT(R[0, 0], R[0], 4, g.Torus(3)), R), "a symmetry acts on"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(ValueError, match=message):
        call().log_prob(R)


def test_narrow_bells_do_not_overflow_far_from_their_points():
    x = np.random.default_rng(0).uniform(-3, 3, (50, 7)).astype(np.float32)
    assert (KernelEstimate.fit(x, g.Torus(7)).bandwidth > 0.3).all()
    wanted = np.max(np.sum(np.cos(x[:25, None] - x[25:]) - 1, -1), 1) / 2e-5**2
    np.testing.assert_allclose(
        KernelEstimate(x[25:], 2e-5, g.Torus(7)).log_prob(x[:25]), wanted, 1e-4
    )


def test_a_diagonal_student_t_is_the_full_one():
    widths = np.float32(RANDOM.uniform(0.1, 1, (2, 6)))
    centre = pose(R[0], [1, 2, 3])
    diagonal = StudentT(centre, widths, 3.0, g.SE3(), diagonal=True)
    full = StudentT(centre, widths[..., None] * np.eye(6), 3.0, g.SE3())
    x = np.asarray(diagonal.sample(KEY, (2000,)))
    np.testing.assert_allclose(diagonal.log_prob(x), full.log_prob(x), atol=1e-3)
    square = np.ravel(diagonal.squared_distance(x))
    assert stats.kstest(square / 6, stats.f(6, 3).cdf).pvalue > 1e-3


def test_a_weighted_fit_of_residuals_maximises_scipys_likelihood():
    law = stats.multivariate_t([0, 0], [[4, 1], [1, 0.5]], df=3)
    x = np.float32(law.rvs(300, random_state=0))
    weights = np.arange(300) % 3

    def cost(entries):
        root = np.array([[entries[0], 0], entries[1:]])
        return -weights @ stats.multivariate_t([0, 0], root @ root.T, df=3).logpdf(x)

    wanted = optimize.minimize(cost, [1, 0, 1], method="Nelder-Mead").x
    found = StudentT.fit(x, g.Euclidean(2), (3, 300), weights=weights, centre=np.zeros(2))
    assert found.freedom == 3 and not found.centre.any()
    np.testing.assert_allclose(np.ravel(found.scale)[[0, 2, 3]], wanted, rtol=2e-3)


def test_a_fit_to_points_in_a_plane_is_finite():
    x = np.float32(RANDOM.normal(size=(50, 2)) @ [[1, 0, 1, 0], [0, 1, 1, 0]])
    assert np.isfinite(StudentT.fit(x, g.Euclidean(4)).log_prob(x)).all()


def test_many_members_of_one_family_are_their_weighted_sum():
    centres = np.float32([[[-4], [0], [5]], [[1], [2], [9]]])
    weights = np.float32([2, 1, 5])
    members = StudentT(centres, np.full(1, 0.5), 4, g.Euclidean(1), diagonal=True)
    mixture = density.MixtureSameFamily(members, weights)
    x = np.float32([-3, 0.5, 8])[:, None, None]
    wanted = np.log(stats.t(4, centres[..., 0], 0.5).pdf(x) @ weights / 8)
    np.testing.assert_allclose(mixture.log_prob(x), wanted, atol=1e-4)
    np.testing.assert_allclose(mixture.top_k(3)[0][:, 0], centres[0, [2, 0, 1]])
    check_density(mixture)


@pytest.mark.parametrize(
    ("space", "volume"),
    [(g.SO3(), np.pi**2), (g.Product(g.Sphere(3), g.Power(g.Torus(1), 2)), 16 * np.pi**3)],
    ids=["rotation", "product"],
)
def test_a_uniform_density_is_one_over_the_volume(space, volume):
    x = np.array(space.sample(KEY, (2,)))
    x[0] = np.nan
    np.testing.assert_allclose(density.Uniform(space).log_prob(x), [np.nan, -np.log(volume)], 1e-6)


def test_a_uniform_density_obeys_the_laws_and_needs_a_finite_volume():
    check_density(density.Uniform(g.Torus(1)))
    with pytest.raises(ValueError, match="log_volume"):
        density.Uniform(g.Product(g.SO3(), g.Euclidean(1)))
