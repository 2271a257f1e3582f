"""What every function promises: batch axes, dtypes, and a bad item that spoils only itself."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from manijax import density, nn
from manijax.geometry import MatrixGroup, Product, Torus, quaternion, se2, se3, so3, spd, sphere
from manijax.geometry.symmetry import Symmetry
from tests.geometry.derivatives import quickly

I2, I3, I4, I6, X = *map(np.eye, (2, 3, 4, 6)), np.array([1.0, 0, 0])


def first_axis(mean, ndim):
    return lambda x: mean(jnp.moveaxis(x, -ndim - 1, 0))


# Each function, with one item of each argument.
CALLS = {
    "from_euler": (functools.partial(so3.from_euler, "ZYX"), X),
    "to_euler": (functools.partial(so3.to_euler, "zxz"), I3),
    "from_6d": (so3.from_6d, I6[0]),
    "so3.apply": (so3.apply, I3, X),
    "so3.exp_step": (so3.exp_step, I3, X),
    "so3.interpolate": (so3.interpolate, I3, I3, np.array(0.5)),
    "so3.align": (so3.align, I3[:1], I3[1:2]),
    "so3.left_jacobian": (so3.left_jacobian, X),
    "sphere.interpolate": (sphere.interpolate, X, -X, np.array(0.5)),
    "sphere.mean": (first_axis(sphere.mean, 1), I3),
    "se3.apply": (se3.apply, I4, X),
    "se3.forward_kinematics": (lambda t: se3.forward_kinematics(t, [-1, 0]), np.stack([I4, I4])),
    "se3.adjoint": (se3.adjoint, I4),
    "se3.from_parts": (se3.from_parts, I3, X),
    "se2.log": (se2.log, I3),
    "se2.exp_step": (se2.exp_step, I3, X),
    "se2.right_jacobian": (se2.right_jacobian, X),
    "se2.covariance": (lambda *given: se2.inverse_with_covariance(*given)[1], I3, I3),
    "quaternion.exp": (quaternion.exp, X),
    "quaternion.log": (quaternion.log, I4[3]),
    "quaternion.apply": (quaternion.apply, I4[3], X),
    "quaternion.interpolate": (quaternion.interpolate, I4[3], I4[3], np.array(0.5)),
    "spd.exp_step": (spd.exp_step, I2, X),
    "spd.distance": (spd.distance, I2, 2 * I2),
}


@pytest.mark.parametrize("name", CALLS)
def test_batch_axes_and_dtypes_are_kept(name):
    f, *items = CALLS[name]
    one = jax.eval_shape(f, *(jax.ShapeDtypeStruct(u.shape, jnp.bfloat16) for u in items))
    assert one.dtype == jnp.bfloat16
    # The first argument has batch axes, and the others broadcast.
    many = np.zeros((0, 2, *items[0].shape), np.float32), *map(np.float32, items[1:])
    with jax.enable_x64():
        result = jax.eval_shape(f, *many)
    assert (result.shape, result.dtype) == ((0, 2, *one.shape), jnp.float32)


@pytest.mark.parametrize("name", CALLS)
def test_a_non_finite_item_spoils_itself_alone(name):
    f, *items = CALLS[name]
    batches = [np.tile(np.float32(u).ravel(), (1 + 2 * len(items), 1)) for u in items]
    for k, batch in enumerate(batches):
        batch[1 + 2 * k, 0], batch[2 + 2 * k, min(2, batch.shape[1] - 1)] = np.inf, np.nan
    result = np.asarray(quickly(f)(*(b.reshape(-1, *u.shape) for b, u in zip(batches, items))))
    assert np.isfinite(result[0]).all() and np.isnan(result[1:]).all()


NOT_KERNELS = [
    (so3.spline, np.arange(2.0), np.stack([I3, I3]), np.array(0.5)),
    (MatrixGroup, I2[None]),
    (Symmetry.of, I3[None]),
    (nn.Anchors, I3),
    (density.matrix_fisher, I3),
    (lambda *given: density.VonMisesFisher(*given).log_prob(X), X, np.array(1.0)),
    (Product(Torus(3)).split, X),
]


@pytest.mark.parametrize("call", [*CALLS.values(), *NOT_KERNELS])
def test_complex_input_is_refused(call):
    f, *items = call
    for k, item in enumerate(items):
        with pytest.raises(TypeError, match="must be real"):
            f(*items[:k], item + 1j, *items[k + 1 :])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: so3.from_euler("ZyX", X), "letters of 'XYZ'"),
        (lambda: so3.to_euler("ZZX", I3), "no two alike"),
        (lambda: so3.to_euler("ZY", I3), "must be 3 letters"),
        (lambda: so3.from_euler("ZY", X), r"angles must have shape \(\.\.\., 2\)"),
        (lambda: so3.mean(I3), "along a first axis"),
        (lambda: so3.mean(I3[None], np.ones(2)), r"weights must have shape \(1,\)"),
        (lambda: se3.align(I3, I3[:2]), r"b must have shape \(\.\.\., 3, 3\)"),
        (lambda: sphere.interpolate(X, I4[0], 0.5), r"\(\.\.\., 4\)"),
        (lambda: se3.inverse_with_covariance(I4, I3), r"\(\.\.\., 6, 6\)"),
        (lambda: spd.distance(I2, I3), r"\(\.\.\., 2, 2\)"),
    ],
)
def test_mistakes_name_what_was_expected(call, message):
    with pytest.raises(ValueError, match=message):
        call()
