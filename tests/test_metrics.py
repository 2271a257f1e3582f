import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from manijax import metrics

TRUE = np.float32(Rotation.random(2000, rng=0).as_matrix())
QUARTERS = np.float32(Rotation.create_group("C4").as_matrix())
FALSE = {
    "zeros": 0 * TRUE,
    "shrunk": 0.98 * TRUE,
    "grown": 1e20 * TRUE,
    "reflected": TRUE * np.float32([1, 1, -1]),
    "inverted": -TRUE,
    "flattened": TRUE * np.float32([1, 1, 0]),
    "stretched": TRUE * np.float32([2, 0.5, 1]),
}


@pytest.mark.parametrize("symmetries", [None, QUARTERS], ids=["plain", "symmetric"])
@pytest.mark.parametrize("false", FALSE.values(), ids=FALSE)
def test_what_is_no_rotation_is_never_flattered(false, symmetries):
    np.testing.assert_array_equal(metrics.error_deg(false, TRUE, symmetries), 180)
    assert metrics.accuracy(false, TRUE, 180.0, symmetries) == 0
    spread = metrics.spread_deg(np.stack([false, TRUE]), TRUE, symmetries)
    np.testing.assert_allclose(spread, 90, atol=1e-3)
    for predicted in (TRUE, false):
        assert np.isnan(metrics.error_deg(predicted, false, symmetries)).all()
        assert metrics.accuracy(predicted, false, 180.0, symmetries) == 0


@pytest.mark.parametrize("false", [np.zeros((3, 3)), np.diag([1, 1, -1]), np.full((3, 3), np.nan)])
def test_a_false_symmetry_leaves_the_error_undefined(false):
    symmetries = np.float32([*QUARTERS[:3], false])
    assert np.isnan(metrics.error_deg(TRUE, TRUE, symmetries)).all()
    assert metrics.accuracy(TRUE, TRUE, 180.0, symmetries) == 0


def test_an_item_that_is_not_finite_spoils_itself_alone():
    predicted = TRUE.copy()
    predicted[0, 0, 0], predicted[1, 2, 1] = np.nan, np.inf
    np.testing.assert_array_equal(np.isnan(metrics.error_deg(predicted, TRUE)), np.arange(2000) < 2)
    assert metrics.accuracy(predicted, TRUE, 1.0).item() == pytest.approx(0.999)


def test_a_rotation_rounded_to_bfloat16_is_still_one():
    other = np.roll(TRUE, 1, 0)
    wanted = np.degrees(
        (Rotation.from_matrix(other).inv() * Rotation.from_matrix(TRUE)).magnitude()
    )
    rounded = jnp.asarray(other, jnp.bfloat16)
    np.testing.assert_allclose(metrics.error_deg(rounded, TRUE), wanted, atol=0.5)
    assert metrics.accuracy(other, rounded, 1.0) == 1
