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


def test_it_is_calibrated_on_folds_that_it_was_not_fitted_to():
    random = np.random.default_rng(0)
    folds = np.arange(4000)[:, None] % 2 == np.arange(2)
    sizes = np.asarray(sizes_of(random.normal(1, 0.1, (4000, 4, 6))))
    errors = random.normal(size=(4000, 1, 6)) * (folds @ [1, 2])[:, None, None]
    _, radii = jax.device_get(scales_and_radii(error_model.fit(sizes, errors, folds), sizes))
    # Against the other fold's region, one fold always hits, so the wider must hold 80%.
    length = stats.chi(3).ppf(0.8)
    np.testing.assert_allclose(
        np.median(radii, 0), 2 * length * 2 * length / stats.chi(3).ppf(0.9), 0.06
    )
