import jax
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from manijax.density import MixtureSameFamily, StudentT
from manijax.geometry import SO3, Sphere
from manijax.geometry.symmetry import Symmetry
from manijax.pose import beliefs

SYMMETRIES = [Symmetry.named(name) for name in ("none", "C3:x", "Dinf:1,2,2")]
AXIS = np.array([1, 2, 2]) / 3
CENTRES = Rotation.random(2, rng=0)
SCALES = np.array([[0.3, 0.5, 0.4], [0.4, 0.2, 0.3]], np.float32)
FREEDOM = np.array([4, 12, 4], np.float32)
WEIGHTS = np.array([0.7, 0.3])


def belief(centres=CENTRES, scales=SCALES, weights=WEIGHTS, uniform=0.1, images=1):
    arrays = centres.as_matrix(), scales, FREEDOM[: len(scales)], weights, uniform
    *members, weights, uniform = (np.float32([array] * images) for array in arrays)
    return beliefs.Belief(MixtureSameFamily(StudentT(*members, SO3(), True), weights), uniform)


def test_each_image_has_a_mixture_of_student_ts_over_its_own_symmetry():
    x = np.float32(Rotation.random(20, rng=1).as_matrix())
    c = np.float32(CENTRES.as_matrix())
    whole = StudentT(c, SCALES[:, None] * np.eye(3, dtype="f4"), FREEDOM[:2], SO3())
    tilt = StudentT(c @ AXIS, SCALES.mean(1)[:, None, None] * np.eye(2), FREEDOM[:2], Sphere(3))
    turns = Rotation.from_rotvec(np.outer([0, 120, 240], [1, 0, 0]), True).as_matrix()
    each = np.exp(whole.log_prob((x @ turns[:, None])[:, :, None])) @ WEIGHTS
    ends = np.exp(tilt.log_prob(np.stack([x @ AXIS, -x @ AXIS])[:, :, None])) @ WEIGHTS
    wanted = 0.9 * np.stack([each[0], each.mean(0), ends.mean(0) * 4 / np.pi], 1) + 0.1 / np.pi**2
    order = [2, 0, 1, 0]
    found = beliefs.density(belief(images=4), *beliefs.distinct([SYMMETRIES[k] for k in order]))
    np.testing.assert_allclose(np.exp(found.log_prob(x[:, None])), wanted[:, order], 2e-4)


@pytest.mark.parametrize("symmetry", SYMMETRIES[1:], ids=str)
def test_samples_and_radii_follow_the_density(symmetry):
    density = beliefs.density(belief(), [symmetry])
    uniform = np.float32(Rotation.random(40_000, rng=2).as_matrix())[:, None]
    mass = np.exp(density.log_prob(uniform)) * np.pi**2
    np.testing.assert_allclose(mass.mean(), 1, atol=0.1)
    samples = np.asarray(density.sample(jax.random.key(0), (40_000,)))
    for moment in (lambda r: r, lambda r: r * r[..., :1, :1]):
        wanted = np.mean(moment(uniform) * mass[..., None, None], 0) / mass.mean()
        np.testing.assert_allclose(moment(samples).mean(0), wanted, atol=0.04)
    centre = np.float32([CENTRES[0].as_matrix()])
    radii = np.asarray(beliefs.radii_deg(belief(), symmetry, centre))
    inside = np.degrees(symmetry.distance(centre, uniform)) < radii
    np.testing.assert_allclose(np.sum(inside * mass, 0) / mass.sum(), beliefs.MASSES, atol=0.03)


@pytest.mark.parametrize(("row", "weights"), [(0, [0.6, 0.4]), (1, [1, 0])])
def test_near_components_are_one_mode_at_their_mean_and_copies_count_once(row, weights):
    centres = CENTRES[0] * Rotation.from_rotvec(np.outer([-2, 2, 120], [1, 0, 0]), True)
    three = belief(centres, np.full((3, 3), 0.08), np.array([0.3, 0.3, 0.4]), 0)
    found = beliefs.modes(three, SYMMETRIES[row], 2)
    np.testing.assert_allclose(found.weights[:, 0], weights, atol=1e-5)
    assert np.degrees(SYMMETRIES[row].distance(found.points[0], CENTRES[0].as_matrix())) < 0.1
