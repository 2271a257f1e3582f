import jax
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from manijax import density
from manijax.geometry import SO3, Sphere
from manijax.pose import symmetries
from manijax.pose.augment import roll, warp
from manijax.pose.memory import Memory
from manijax.pose.peaks import Peaks
from manijax.pose.symmetries import ObjectSymmetry

NAMES = ["none", "C3:x", "Dinf:1,2,2"]
SYMMETRY = ObjectSymmetry.of([symmetries.parse(name) for name in NAMES])
AXIS = np.array([1, 2, 2]) / 3
CENTRES = Rotation.random(2, rng=0)
SCALES = np.array([[0.3, 0.5, 0.4], [0.4, 0.2, 0.3]], np.float32)
FREEDOM = np.array([4, 12, 4], np.float32)
WEIGHTS = np.array([0.7, 0.3])


def peaks(centres=CENTRES, scales=SCALES, weights=WEIGHTS, floor=0.1):
    arrays = centres.as_quat().T, scales.T, FREEDOM[: len(scales)], np.log(weights), floor
    return Peaks(*(np.float32([a] * 3) for a in arrays), SYMMETRY)


def test_the_density_is_a_mixture_of_student_ts_over_the_symmetry():
    x, c = np.float32(Rotation.random(20, rng=1).as_matrix()), np.float32(CENTRES.as_matrix())
    whole = density.StudentT(c, SCALES[:, None] * np.eye(3, dtype="f4"), FREEDOM[:2], SO3())
    tilt = density.StudentT(
        c @ AXIS, SCALES.mean(1)[:, None, None] * np.eye(2), FREEDOM[:2], Sphere(3)
    )
    turns = Rotation.from_rotvec(np.outer([0, 120, 240], [1, 0, 0]), True).as_matrix()
    each = np.exp(whole.log_prob((x @ turns[:, None])[:, :, None])) @ WEIGHTS
    ends = np.exp(tilt.log_prob(np.stack([x @ AXIS, -x @ AXIS])[:, :, None])) @ WEIGHTS
    wanted = 0.9 * np.stack([each[0], each.mean(0), ends.mean(0) * 4 / np.pi], 1) + 0.1 / np.pi**2
    np.testing.assert_allclose(np.exp(peaks().log_prob(x[:, None])), wanted, 2e-4)


def test_samples_and_radii_follow_the_density():
    belief, uniform = peaks(), np.float32(Rotation.random(40_000, rng=2).as_matrix())[:, None]
    mass = np.exp(belief.log_prob(uniform)) * np.pi**2
    np.testing.assert_allclose(mass.mean(0), 1, atol=0.1)
    samples = np.asarray(belief.sample(jax.random.key(0), (40_000,)))
    for moment in (lambda r: r, lambda r: r * r[..., :1, :1]):
        wanted = np.mean(moment(uniform) * mass[..., None, None], 0) / mass.mean(0)[:, None, None]
        np.testing.assert_allclose(moment(samples).mean(0), wanted, atol=0.04)
    centre = np.float32([CENTRES[0].as_matrix()] * 3)
    inside = SYMMETRY.error_deg(centre, uniform) < np.median(belief.angles_deg(centre), 1)
    np.testing.assert_allclose(np.sum(inside * mass, 0) / mass.sum(0), 0.5, atol=0.06)


def test_errors_are_up_to_the_symmetry():
    a, b = np.float32(Rotation.random(2, rng=3).as_matrix())
    thirds = Rotation.from_rotvec(np.outer([0, 120, 240], [1, 0, 0]), True)
    apart = np.degrees((Rotation.from_matrix(a.T @ b) * thirds).magnitude())
    wanted = apart[0], apart.min(), np.degrees(np.arccos(abs(a @ AXIS @ b @ AXIS)))
    np.testing.assert_allclose(SYMMETRY.error_deg(a, b), wanted, atol=0.01)
    half = np.diag(np.float32([1, -1, -1]))
    assert SYMMETRY.error_deg(np.eye(3, dtype="f4"), half)[0] == pytest.approx(180, abs=0.01)


def test_near_peaks_are_one_mode_at_their_mean_and_copies_count_once():
    centres = CENTRES[0] * Rotation.from_rotvec(np.outer([-2, 2, 120], [1, 0, 0]), True)
    found = peaks(centres, np.full((3, 3), 0.08), np.array([0.3, 0.3, 0.4]), 0).modes(2)
    np.testing.assert_allclose(found.weights[:, :2], [[0.6, 1], [0.4, 0]], atol=1e-5)
    assert SYMMETRY.error_deg(found.points[0], CENTRES[0].as_matrix())[:2].max() < 0.1


@pytest.mark.parametrize("name", ["C0", "C2:w", "0,0,0", "1,2"])
def test_an_unknown_symmetry_names_the_option(name):
    with pytest.raises(ValueError, match="--symmetry"):
        symmetries.parse(name)


def test_a_rolled_image_shows_the_rolled_pose():
    image = np.zeros((1, 9, 9, 3), np.float32)
    image[0, 4, 7] = 1  # The tip of an x axis that points to the right.
    quarter, one = np.float32([np.pi / 2]), np.ones(1, "f4")
    turned = np.asarray(jax.jit(warp)(image, quarter, one, np.zeros((1, 2), "f4")))[0, ..., 0]
    x, y, _ = np.rint(3 * np.asarray(roll(quarter))[0, :, 0]).astype(int)
    assert turned[4 + y, 4 + x] == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("row", [0, 1])
def test_forgetting_images_is_fitting_without_them(row):
    rng = np.random.default_rng(0)
    vectors = rng.normal(0, 0.2, (30, 3))
    poses = Rotation.from_rotvec(vectors).as_matrix()
    images = rng.integers(0, 255, (30, 8, 8, 3), np.uint8)
    features = np.float32(np.cos(vectors @ rng.normal(0, 3, (3, 40)) + rng.uniform(0, 6, 40)))
    # The symmetric object's labels are any of the three that look alike.
    labels = poses @ symmetries.parse(NAMES[row])[0][rng.integers(0, 1 + 2 * row, 30)]
    memory = Memory.of(images, labels, [features])
    found = memory.recall(images[:1], [features[:1]], SYMMETRY[row], [np.arange(3)])

    unit = features - features.mean(0)
    unit /= np.linalg.norm(unit, axis=1, keepdims=True)
    kernel = np.exp(unit @ unit.T - 1)
    weights = np.linalg.solve(kernel[3:, 3:] + 0.01 * np.eye(27), kernel[0, 3:])
    u, _, v = np.linalg.svd(np.tensordot(weights, poses[3:], 1))
    assert SYMMETRY[row].error_deg(found.regression[0], u @ v) < 0.2
    assert found.novelty[0] == pytest.approx(np.sqrt(1 - weights @ kernel[0, 3:]), rel=0.02)
    nearest = 3 + np.corrcoef(images.reshape(30, -1))[0, 3:].argmax()
    np.testing.assert_allclose(found.by_pixels.poses[0, 0], labels[nearest], atol=1e-6)
