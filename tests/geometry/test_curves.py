import jax
import numpy as np
import pytest
from scipy.interpolate import CubicSpline
from scipy.linalg import expm, logm
from scipy.spatial import geometric_slerp
from scipy.spatial.transform import RigidTransform, Rotation, RotationSpline

from manijax.geometry import se2, se3, so3, sphere
from tests.geometry.derivatives import check, quickly, turned

RANDOM = np.random.default_rng(0)
AXIS = np.array([2, -3, 6]) / 7
ANGLES = np.array([0, 1e-20, 1e-4, 0.1, np.pi / 2, 2, 3.1])
START = Rotation.from_rotvec([0.3, 1, -2])


def slerp(a, b, t):
    a, b = Rotation.from_matrix(a), Rotation.from_matrix(b)
    return (a * Rotation.from_rotvec(t * (a.inv() * b).as_rotvec())).as_matrix()


def test_rotations_turn_at_a_steady_rate_with_the_right_derivatives():
    def between(f):
        return lambda p, a, b: f(turned(a, p[:3]), turned(b, p[3:6]), 0.3 + p[6])

    ends = (Rotation.from_rotvec(ANGLES[:, None] * AXIS) * START).as_matrix()
    check(between(so3.interpolate), between(slerp), [(START.as_matrix(), b) for b in ends], 7)


def test_half_turns_are_interpolated_along_one_of_their_paths():
    a = Rotation.random(500, rng=0)
    axes = np.concatenate([RANDOM.normal(size=(400, 3)), RANDOM.choice([-1, 1], (100, 3))])
    b = Rotation.from_rotvec(np.pi * axes / np.linalg.norm(axes, axis=1, keepdims=True)) * a
    t = np.array([0, 0.25, 1])[:, None]
    path = Rotation.from_matrix(np.float64(so3.interpolate(a.as_matrix(), b.as_matrix(), t)))
    assert np.abs((path * a.inv()).magnitude() - np.pi * t).max() < 3e-6
    assert np.abs((path * b.inv()).magnitude() - np.pi * (1 - t)).max() < 3e-6


def test_derivatives_along_great_circles():
    def arc(a, b, t):
        angle = np.arctan2(np.linalg.norm(np.cross(a, b)), a @ b) / np.pi
        return ((1 - t) * np.sinc((1 - t) * angle) * a + t * np.sinc(t * angle) * b) / np.sinc(
            angle
        )

    def between(f):
        return lambda p, a, b: f(turned(a, p[:3])[:, 0], turned(b, p[3:6])[:, 0], 0.3 + p[6])

    a = np.array([[3], [2], [0]]) / 13**0.5
    ends = Rotation.from_rotvec(ANGLES[:, None] * AXIS).as_matrix() @ a
    check(between(sphere.interpolate), between(arc), [(a, b) for b in ends], 7)


@pytest.mark.parametrize("d", [3, 6])
def test_directions_follow_great_circles_between_opposites_too(d):
    a, b = (u / np.linalg.norm(u, axis=1, keepdims=True) for u in RANDOM.normal(size=(2, 400, d)))
    a[-d:] = np.eye(d)
    b[20:] = -a[20:] + b[20:] * np.r_[np.geomspace(1e-3, 1e-9, 300), np.zeros(80)][:, None]
    b /= np.linalg.norm(b, axis=1, keepdims=True)
    t = np.array([0, 0.25, 1])
    path = np.float64(sphere.interpolate(a, b, t[:, None]))
    for k in range(20):
        np.testing.assert_allclose(path[:, k], geometric_slerp(a[k], b[k], t), atol=2e-6)
    assert np.abs(path[2] - b).max() < 3e-6
    np.testing.assert_allclose(np.sum(path[1] * a, 1)[20:], 0.5**0.5, atol=5e-4)


def test_poses_follow_screws_or_lines():
    start = RigidTransform.from_components([1, 2, -1], START)
    steps = RigidTransform.from_components([0, 1, 1], Rotation.from_rotvec(ANGLES[:, None] * AXIS))
    a, ends, twists = start.as_matrix(), (start * steps).as_matrix(), steps.as_exp_coords()

    @quickly
    def paths(t):
        screw = jax.jvp(lambda t: se3.interpolate(a, ends, t), (t,), (1.0,))
        return *screw, se3.interpolate(a, ends, t, screw=False)

    screw, velocity, line = paths(0.3)
    wanted, ahead = (
        (start * RigidTransform.from_exp_coords(t * twists)).as_matrix() for t in (0.3, 0.3 + 1e-7)
    )
    np.testing.assert_allclose(screw, wanted, atol=2e-6)
    np.testing.assert_allclose(velocity, (ahead - wanted) / 1e-7, atol=1e-5)
    np.testing.assert_allclose(line[:, :3, 3], (0.7 * a + 0.3 * ends)[:, :3, 3], atol=1e-6)
    np.testing.assert_allclose(line[:, :3, :3], wanted[:, :3, :3], atol=2e-6)


def test_planar_poses_follow_arcs_or_lines():
    a, b = (expm([[0, -w, x], [w, 0, y], [0, 0, 0]]) for x, y, w in ([1, 2, 3], [-1, 0.5, -2]))
    arc, line = quickly(lambda: [se2.interpolate(a, b, 0.3, screw=s) for s in (True, False)])()
    np.testing.assert_allclose(arc, a @ expm(0.3 * logm(np.linalg.solve(a, b))), atol=2e-6)
    np.testing.assert_allclose(line[:2, :2], arc[:2, :2], atol=1e-6)
    np.testing.assert_allclose(line[:, 2], (0.7 * a + 0.3 * b)[:, 2], atol=2e-6)


TIMES = np.array([0, 0.5, 2, 2.4, 3, 4.5])
KEYS = Rotation.from_rotvec(np.cumsum(0.5 * RANDOM.normal(size=(6, 3)), 0))


def test_splines_match_scipy_at_times_since_1970():
    at, positions = np.r_[TIMES, np.linspace(0, 4.5, 40)], RANDOM.normal(size=(6, 3))
    keyframes = RigidTransform.from_components(positions, KEYS).as_matrix()
    curve = se3.spline(TIMES + 1.7e9, keyframes, np.r_[at, -1.5] + 1.7e9)
    np.testing.assert_allclose(
        curve[:-1, :3, :3], RotationSpline(TIMES, KEYS)(at).as_matrix(), atol=1e-5
    )
    slopes = (np.diff(positions, axis=0) / np.diff(TIMES)[:, None])[[0, -1]]
    cubic = CubicSpline(TIMES, positions, bc_type=[(1, slope) for slope in slopes])
    np.testing.assert_allclose(curve[:-1, :3, 3], cubic(at), atol=1e-5)
    np.testing.assert_allclose(curve[-1, :3, :3], slerp(*KEYS[:2].as_matrix(), -3), atol=1e-5)
    directions = sphere.spline(TIMES, positions, np.r_[at, 0])[:-1]
    np.testing.assert_allclose(
        directions * np.linalg.norm(cubic(at), axis=1)[:, None], cubic(at), atol=1e-5
    )


def test_the_gradient_of_a_spline_by_its_keyframes_and_times():
    """The instants are within a span, on a keyframe, and past the end."""
    weights = RANDOM.normal(size=(3, 3, 3))

    def along(spline, p, at):
        keys = turned(KEYS.as_matrix(), p[6:24].reshape(6, 3))
        return (spline(TIMES + p[:6], keys, at + p[24:]) * weights).sum()

    def exact(times, keys, at):
        inside = RotationSpline(times, Rotation.from_matrix(keys))(at[:2]).as_matrix()
        return np.stack([*inside, slerp(*keys[-2:], (at[2] - times[-2]) / (times[-1] - times[-2]))])

    at = np.array([1.0, 2, 5])
    got = quickly(jax.grad(lambda p: along(so3.spline, p, at)))(np.zeros(27))
    wanted = [(along(exact, e, at) - along(exact, -e, at)) / 2e-5 for e in 1e-5 * np.eye(27)]
    np.testing.assert_allclose(got, wanted, atol=1e-4)


def test_a_spline_refuses_bad_times():
    with pytest.raises(ValueError, match="must increase"):
        so3.spline([0, 1, 1], KEYS[:3].as_matrix(), 0.5)
    with pytest.raises(ValueError, match="as many keyframes"):
        jax.eval_shape(so3.spline, TIMES, KEYS[:3].as_matrix(), 0.5)
    with pytest.raises(ValueError, match="subtract the first"):
        jax.eval_shape(lambda at: so3.spline(100 * TIMES + 1.7e9, KEYS.as_matrix(), at), 1.7e9)


def test_a_spline_reads_unsigned_times_before_its_first():
    times = np.array([10, 20], np.uint64)
    got = sphere.spline(times, np.eye(2), np.uint64(0))
    np.testing.assert_allclose(got, np.array([2, -1]) / 5**0.5, atol=1e-6)


def test_only_directions_count_on_the_sphere():
    ends = np.array([[0, 0, 9.8], [3, 0, 0]])
    for middle in sphere.interpolate(*ends, 0.5), sphere.mean(ends, geodesic=True):
        np.testing.assert_allclose(middle, np.array([1, 0, 1]) / 2**0.5, atol=1e-6)


def test_the_largest_step_is_still_a_rotation():
    assert so3.SO3().violation(so3.exp_step(np.eye(3), np.full(3, 3e38))) < 1e-6
