import jax
import numpy as np
import pytest

from manijax.pose.augment import roll, warp


def test_a_rolled_image_shows_the_rolled_pose():
    image = np.zeros((1, 9, 9, 3), np.float32)
    image[0, 4, 7] = 1  # The tip of an x axis that points to the right.
    quarter = np.float32([np.pi / 2])
    one = np.ones(1, "f4")
    turned = np.asarray(jax.jit(warp)(image, quarter, one, np.zeros((1, 2), "f4")))[0, ..., 0]
    x, y, _ = np.rint(3 * np.asarray(roll(quarter))[0, :, 0]).astype(int)
    assert turned[4 + y, 4 + x] == pytest.approx(1, abs=1e-3)
