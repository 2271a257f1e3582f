import jax
import numpy as np
from scipy import stats

from manijax.forecast import error_model
from manijax.forecast.windows import Window


@jax.jit
def sizes_of(velocity):
    window = Window(velocity, velocity[..., :0], None)
    return error_model.sizes_of(window, 0 * velocity[:, 0], 0 * velocity[:, 0])


@jax.jit
def scales_and_radii(law, sizes):
    scale = law.scale(sizes)[:, 0]
    return scale, law.radii(scale)


def test_it_recovers_a_student_t_that_grows_with_speed():
    random = np.random.default_rng(0)
    speed = random.lognormal(0, 0.7, (4000, 1, 1))
    sizes = np.asarray(sizes_of(speed * random.normal(1, 0.1, (4000, 4, 6))))
    root = 0.02 * (np.eye(6) + np.triu(random.normal(size=(6, 6)), 1) / 2)
    errors = speed * stats.multivariate_t(shape=root @ root.T, df=5).rvs(4000, random)[:, None]
    law = error_model.fit(sizes, errors, np.ones((4000, 1), bool))
    scale, radii = jax.device_get(scales_and_radii(law, sizes))
    assert 4 <= law.freedom <= 6
    found = np.median(scale @ scale.mT / speed**2, 0)
    np.testing.assert_allclose(found, root @ root.T, atol=0.1 * np.abs(root @ root.T).max())
    inside = np.linalg.norm(errors.reshape(-1, 2, 3), axis=-1) < radii
    for part in np.array_split(speed.ravel().argsort(), 3):
        np.testing.assert_allclose(inside[part].mean(0), 0.9, atol=0.03)


def test_recordings_that_differ_widen_it():
    random = np.random.default_rng(0)
    folds = np.arange(4000)[:, None] % 4 == np.arange(4)
    sizes = np.asarray(sizes_of(random.normal(1, 0.1, (4000, 4, 6))))
    errors = random.normal(size=(4000, 1, 6)) * (folds @ [1, 1.2, 1.4, 1.6])[:, None, None]
    _, radii = jax.device_get(scales_and_radii(error_model.fit(sizes, errors, folds), sizes))
    inside = np.linalg.norm(errors.reshape(-1, 2, 3), axis=-1) < radii
    assert 0.85 < inside[folds[:, 3]].mean() < 0.95 < inside[folds[:, 0]].mean()
