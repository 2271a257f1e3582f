import jax
import numpy as np
from scipy.spatial.transform import Rotation

from manijax import density, metrics
from manijax.geometry import Sphere
from manijax.geometry.symmetry import Symmetry
from manijax.testing import check_density

AXIS = np.float32([1, 2, 2]) / 3
CONE = Symmetry.named("1,2,2")
R = np.float32(Rotation.random(8, rng=0).as_matrix())


def test_a_body_with_an_axis_has_rings_where_its_base_has_peaks():
    # One centre is opposite the axis, where the least turn to it is not unique.
    centres = np.stack([R[0] @ AXIS, -AXIS])
    tilt = density.StudentT(centres, np.float32([0.4, 0.6]), 5.0, Sphere(3), diagonal=True)
    rings = density.Axisymmetric(tilt, AXIS)
    check_density(rings)
    np.testing.assert_allclose(rings.mode() @ AXIS, centres, atol=1e-5)
    spun = R[1] @ np.float32(Rotation.from_rotvec(np.outer([0, 1, 2.5], AXIS)).as_matrix())
    wanted = tilt.log_prob(R[1] @ AXIS) + np.log(4 * np.pi / np.pi**2)
    np.testing.assert_allclose(rings.log_prob(spun[:, None]), [wanted] * 3, atol=1e-4)

    key = jax.random.key(0)
    radius = density.credible_radius_deg(rings, key, count=4096, symmetries=CONE)
    np.testing.assert_allclose(radius, density.credible_radius_deg(tilt, key, count=4096), 0.06)


def test_the_mean_over_an_axis_is_the_integral():
    # Over the turns about z, the mean of exp(k (1 + 2 cos θ)) is exp(k) I0(2k).
    base = density.matrix_fisher(3 * np.eye(3, dtype="f4"))
    found = density.Symmetrised(base, Symmetry.named("z")).log_prob(np.eye(3))
    np.testing.assert_allclose(found, base.log_prob(np.eye(3)) - 6 + np.log(np.i0(6)), atol=1e-4)


def test_an_error_up_to_an_axis_is_the_angle_between_the_axes():
    wanted = np.degrees(np.arccos((R[1:] @ AXIS) @ (R[0] @ AXIS)))
    np.testing.assert_allclose(metrics.error_deg(R[1:], R[0], CONE), wanted, atol=0.01)
