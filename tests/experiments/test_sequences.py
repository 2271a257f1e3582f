import jax
import numpy as np
import pytest

from experiments.backbones import __main__ as backbones
from experiments.backbones import chains
from experiments.inbetween import __main__ as inbetween
from experiments.inbetween import figures, windows
from manijax.data import read_bvh
from tests.experiments.test_smoke import results


def test_inbetween(public_data, tmp_path):
    inbetween.main(public_data, tmp_path, "smoke")
    metrics = results(tmp_path)
    assert metrics["model/error_deg_30"] < metrics["interpolation/error_deg_30"] - 0.01
    assert metrics["ridge/error_deg_30"] < 0.9 * metrics["interpolation/error_deg_30"]
    assert metrics["unconstrained/violation"] > 1e-3
    assert len(read_bvh(tmp_path / "inbetween.bvh")) == windows.LENGTH


def test_a_mirrored_body_has_its_hands_and_feet_exchanged(public_data):
    clips = windows.Clips.read(public_data / "skeletons/valid", 2)
    x = clips.rotations[None, ::40]
    mirrored = jax.jit(lambda x: windows.mirror(clips.skeleton, x, x[:, :, 0, 0])[0])(x)
    plain, other = (np.asarray(figures.places(clips.skeleton, a))[0] for a in (x, mirrored))
    for limb in ("Hand", "Toes"):
        left, right = (clips.skeleton.names.index(f"{limb}_{side}") - 1 for side in "LR")
        np.testing.assert_allclose(other[:, left], plain[:, right] * [-1, 1, 1], atol=0.2)


def test_backbones(public_data, tmp_path):
    backbones.main(public_data, tmp_path, "smoke")
    metrics = results(tmp_path)
    assert metrics["model/nll"] < 2 and 0.8 < metrics["model/coverage_90"] < 0.99


def test_a_backbone_has_the_angles_that_it_was_built_from():
    angles = np.random.default_rng(0).uniform(-3, 3, (12, 2))
    angles[6:] = np.radians([-57, -47])
    atoms = np.vstack([np.zeros(3), chains.frames(angles)[..., :3, 3].reshape(-1, 3)[:-1]])
    np.testing.assert_allclose(chains.torsions(atoms.reshape(-1, 3, 3)), angles[1:-1], atol=1e-4)
    # In an alpha helix, a CA is 6.2 Å from the fourth after it.
    assert np.linalg.norm(atoms[1::3][10] - atoms[1::3][6]) == pytest.approx(6.2, abs=0.3)
    assert chains.helix_lengths(angles[None, 6:], np.ones((1, 6), bool)).tolist() == [6]
