import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from manijax.data import render_cylinder, render_die


def about(axis, degrees):
    return Rotation.from_euler(axis, degrees, degrees=True)


def test_symmetric_poses_give_the_same_image():
    def gap(render, a, b):
        return np.abs(render(a.as_matrix()) - render(b.as_matrix())).mean()

    five = about("z", 20)
    tilted = Rotation.random(24, rng=0)[0]
    two = about("x", 180)
    assert gap(render_die, five, five * about("z", 90)) < 1e-3
    assert (
        gap(render_die, two, two * about("z", 180))
        < 1e-3
        < gap(render_die, two, two * about("z", 90))
    )
    assert gap(render_die, tilted, tilted * about("z", 90)) > 0.01
    assert gap(render_cylinder, tilted, tilted * about("z", 37) * about("x", 180)) < 1e-3
    assert gap(render_cylinder, tilted, tilted * about("x", 37)) > 0.01


def test_a_face_covers_what_perspective_says_and_edges_are_soft():
    image = np.asarray(render_cylinder(np.eye(3), 45))
    assert image.mean() == pytest.approx(np.pi * (1 / 6.7 / 0.45) ** 2, rel=0.01)
    assert len(np.unique(image)) > 5
