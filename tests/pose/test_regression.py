import jax
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from experiments.leakage import guessed_features
from manijax.geometry.symmetry import Symmetry
from manijax.pose.embedding import SIZE, Embedding
from manijax.pose.regression import Regression, random_features, refitted
from tests.pose import photos

NONE = Symmetry.named("none")


def photographed(count, seed):
    """Poses, and pictures of them that each have a background of their own."""
    poses = np.float32(photos.poses(count, seed))
    backgrounds = np.random.default_rng(seed).normal(0, 15, (count, 768))
    return poses, np.float32(photos.pictures(poses).reshape(count, -1) + backgrounds), backgrounds


def fitted(poses, pixels, groups=None):
    """On the pixels themselves, which no encoder's features are easier to rebuild than."""
    groups = np.arange(len(poses)) if groups is None else groups
    regression, _, left_out = Regression.fit([pixels], poses, groups, NONE, len(poses))
    return regression, left_out


@pytest.mark.parametrize("name", ["none", "C6:y", "I", "Dinf:1,2,2"])
def test_a_code_tells_a_pose_up_to_its_symmetry_and_no_more(name):
    symmetry = Symmetry.named(name)
    rng = np.random.default_rng(0)
    poses = np.float32(Rotation.random(128, rng=rng).as_matrix())
    group = np.asarray(symmetry.rotations(steps=7))
    embedding, codes = Embedding.fit(poses, symmetry, SIZE)
    copies = poses @ group[rng.integers(len(group), size=128)]
    np.testing.assert_allclose(embedding.encode(copies, symmetry), codes, atol=1e-4)
    found, misfit = jax.jit(Embedding.decode)(embedding, codes, symmetry)
    errors = np.degrees(symmetry.distance(found, poses))
    assert np.quantile(errors, 0.98) < 0.5 and np.median(misfit) < 0.01


def test_the_stored_starts_have_no_jitter_that_another_fit_could_undo():
    jitters = []
    for pose in np.float32(photos.poses(2, 0)):
        jitters.append(pose.T @ Embedding.fit(np.tile(pose, (64, 1, 1)), NONE, SIZE)[0].starts)
    assert np.median(Rotation.from_matrix(jitters[0].mT @ jitters[1]).magnitude()) > 0.2


def test_leaving_a_group_out_is_fitting_without_it():
    poses, pixels, _ = photographed(64, 0)
    regression, left_out = fitted(poses, pixels, np.arange(64) // 3)
    blocks = [random_features([pixels], regression.means, signs) for signs in regression.signs]
    z = np.concatenate(blocks, 1, dtype=float)
    unit = pixels - pixels.mean(0)
    unit /= np.linalg.norm(unit, axis=1, keepdims=True)
    np.testing.assert_allclose(z @ z.T, (unit @ unit.T + 2 * (unit @ unit.T) ** 2) / 3, atol=0.1)

    targets = np.column_stack([regression.embedding.encode(poses, NONE), np.ones(64)])
    wanted = z[:3] @ z[3:].T @ np.linalg.solve(z[3:] @ z[3:].T + 0.005 * np.eye(61), targets[3:])
    np.testing.assert_allclose(left_out[:3], wanted, atol=1e-3)
    np.testing.assert_allclose(regression([pixels]), targets, atol=0.05)


def test_a_refit_keeps_no_trace_of_its_fold():
    rng = np.random.default_rng(0)
    depths = [np.float32(rng.normal(3, 1, (30, size))) for size in (8, 12)]
    targets = np.float32(rng.normal(size=(30, 2)))
    kept, asked = np.arange(10, 30), np.array([4, 2])
    depths[0][:10] += 2
    centred = [x - x[kept].mean(0) for x in depths]
    first, second = (1 - cdist(x, x, "cosine") for x in centred)
    linear = (2 * first + second) / 3
    kernel = (linear + 2 * linear**2) / 3
    dual = np.linalg.solve(kernel[10:, 10:] + 0.005 * np.eye(20), targets[kept])
    (found,) = refitted(depths, targets, [(kept, asked)])
    np.testing.assert_allclose(found, kernel[asked, 10:] @ dual, atol=1e-3)


@pytest.mark.parametrize(
    ("count", "most", "error"), [(12, 0.4, 24), (64, 0.3, 7.5), (400, 0.05, 3)]
)
def test_the_weights_tell_the_pose_and_do_not_give_back_a_photograph(count, most, error):
    poses, pixels, backgrounds = photographed(count, 0)
    regression, _ = fitted(poses, pixels)

    def explained(guesses):
        """The share of each background that its guess holds."""
        return np.square([np.corrcoef(*pair)[0, 1] for pair in zip(guesses, backgrounds)])

    assert explained(guessed_features(regression, poses, NONE)).mean() < most / 2
    # No sum of what is stored does much better, even one that is chosen with the answer in hand.
    stored = np.column_stack([regression.weights[0], *regression.means])
    assert explained(backgrounds @ (stored @ np.linalg.pinv(stored))).mean() < most
    assert explained(pixels - photos.pictures(poses).reshape(count, -1)).min() > 0.99

    new_poses, new_pixels, _ = photographed(64, 1)
    found, _ = regression.interpret(regression([new_pixels]), NONE)
    errors = np.degrees(NONE.distance(found.centres[:, 0], new_poses))
    # The poses lie about 30° from their mean.
    assert np.median(errors) < error
