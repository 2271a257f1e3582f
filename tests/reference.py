"""Independent references: float64 NumPy and SciPy, and mpmath for derivatives."""

import mpmath as mp
import numpy as np

mp.mp.dps = 60


def nearest_frame(m, proper=False):
    u, _, vt = np.linalg.svd(np.asarray(m, np.float64), full_matrices=False)
    if proper:
        u[..., -1] *= np.sign(np.linalg.det(u @ vt))[..., None]
    return u @ vt


def mp_frame(m, proper=False):
    u, _, vt = mp.svd_r(m, full_matrices=False)
    if proper and mp.det(u * vt) < 0:
        u[:, u.cols - 1] *= -1
    return u * vt


def mp_psd(m, nearest=False):
    values, q = mp.eigsy((m + m.T) / 2)
    shift = 0
    if nearest:
        ordered = sorted(values, reverse=True)
        shift = max((sum(ordered[:k]) - 1) / k for k in range(1, len(ordered) + 1))
    kept = [max(v - shift, 0) for v in values]
    return q * mp.diag([v / sum(kept) for v in kept]) * q.T


def mp_hat(w):
    return mp.matrix([[0, -w[2], w[1]], [w[2], 0, -w[0]], [-w[1], w[0], 0]])


def mp_exp(v):
    """SO(3) or SE(3), by the length of ``v``."""
    if len(v) == 3:
        return mp.expm(mp_hat(v))
    a = mp.zeros(4)
    a[:3, :3], a[:3, 3] = mp_hat(v[3:, 0]), v[:3, 0]
    return mp.expm(a)


def _exact(x):
    return mp.matrix(np.asarray(x, np.float64).tolist())


def _rounded(m):
    return np.array(m.tolist(), np.float64)


def value(f, x):
    return _rounded(f(_exact(x)))


def jacobian(f, x):
    """One side is enough: with so short a step, the error is far below float64's rounding."""
    h, here = mp.mpf(10) ** -30 * (float(np.abs(x).max()) or 1), f(_exact(x))
    units = np.eye(x.size).reshape(x.size, *x.shape)
    columns = [_rounded((f(_exact(x) + h * _exact(e)) - here) / h) for e in units]
    return np.stack(columns, -1).reshape(*columns[0].shape, *x.shape)


def curvature(f, x, direction):
    """The second derivative along ``direction``."""
    h, x, d = mp.mpf(10) ** -15, _exact(x), _exact(direction)
    return _rounded((f(x + h * d) - 2 * f(x) + f(x - h * d)) / h**2)


def assert_close(got, wanted, tolerance):
    """Relative to the largest entry that is wanted, or absolute if that is all but 0."""
    size = np.abs(wanted).max()
    atol = tolerance * (size if size > 1e-35 else 1)
    np.testing.assert_allclose(np.asarray(got, np.float64), wanted, rtol=0, atol=atol)
    assert np.isfinite(got).all()
