"""Every density under grad, vmap and a mesh."""

import dataclasses

import jax
import numpy as np
import pytest
from flax import nnx
from scipy.spatial.transform import Rotation

import manijax
from manijax import density, nn
from manijax import geometry as g
from manijax.density import KernelEstimate, Mixture, Placed, StudentT, VonMisesFisher
from manijax.testing.density_transformations import check_transformations
from tests.models import shaken

KEY = jax.random.key(0)
R = np.float32(Rotation.random(3, rng=0).as_matrix())
AXES = np.float32(np.linalg.qr(np.random.default_rng(0).normal(size=(4, 4)))[0])
FEATURES = np.float32([[0.3, -1], [1, 0.5]])
POSE = np.float32(np.block([[R[0], np.ones((3, 1))], [np.zeros(3), 1]]))
SCALE = np.float32(0.5 * np.eye(6) + 0.1 * np.random.default_rng(1).normal(size=(6, 6)))


def transformer(space, **options):
    options |= {"width": 4, "depth": 1, "heads": 1, "frequencies": 1}
    return shaken(nn.DensityModel(space, nn.Features(2), rngs=nnx.Rngs(0), **options))


def mixture_head(space):
    options = {"components": 2, "width": 4, "depth": 1}
    return shaken(nn.MixtureDensity(space, nn.Features(2), rngs=nnx.Rngs(0), **options))


def directions():
    return VonMisesFisher(R[0], 4.0)


DENSITIES = {
    "directions": directions,
    "circle": lambda: VonMisesFisher(np.float32([1, 0]), np.float32([30, 0.5])),
    "bingham": lambda: density.Bingham(AXES, np.float32([[0, 1, 2, 3], [5, 0.5, 5, 30]])),
    "fisher": lambda: density.matrix_fisher(2 * R),
    "student": lambda: StudentT(POSE, SCALE, np.float32([100, 3]), g.SE3()),
    "kernels": lambda: KernelEstimate(R, 0.6, g.SO3(), np.float32([[1, 0, 1], [1, 2, 3]])),
    "placed": lambda: Placed(directions(), R[1], np.float32([0.7, 1.2])),
    "symmetrised": lambda: density.Symmetrised(directions(), g.symmetry.group("C2")),
    "mixture": lambda: Mixture((directions(), density.Uniform(g.Sphere(3))), [0.7, 0.3]),
    "transformer": lambda: transformer(g.Product(g.Sphere(2), g.Euclidean(1)))(FEATURES),
    "head": lambda: mixture_head(g.Sphere(3))(FEATURES),
}


@pytest.mark.parametrize("name", DENSITIES)
def test_the_laws_of_transformations(name):
    check_transformations(DENSITIES[name](), KEY)


@pytest.mark.parametrize("head", [transformer, mixture_head])
def test_a_models_density_comes_out_of_vmap_and_goes_in(head):
    model = head(g.Sphere(2))
    x = np.float32([[0.6, 0.8], [-1, 0]])

    @jax.jit
    def scores(model):
        stacked = jax.vmap(model)(FEATURES)
        assert stacked.batch_shape == (2,) and stacked[::-1, None].batch_shape == (2, 1)
        inside = jax.vmap(lambda one, x: one.log_prob(x))(model(FEATURES), x)
        return model(FEATURES).log_prob(x), stacked.log_prob(x), inside

    wanted, *found = scores(model)
    np.testing.assert_allclose(found, [wanted] * 2, atol=1e-5)


def test_equal_sizes_do_not_confuse_the_axes_also_after_saving(tmp_path):
    """The mapped axis, the members and the batch all have length 3."""
    k = np.float32([1, 4, 9])
    weights = np.float32([[1, 2, 3], [5, 1, 1], [1, 1, 8]])

    def mixture(k, weights):
        return Mixture([VonMisesFisher(r, k) for r in R], weights)

    stacked = jax.vmap(mixture)(k, weights)
    manijax.save(tmp_path, stacked)
    terms = np.exp(k[:, None, None] * R[..., 2]) * (k / 4 / np.pi / np.sinh(k))[:, None, None]
    wanted = np.log(np.einsum("im,imb->ib", weights / weights.sum(1, keepdims=True), terms))
    z = np.float32([0, 0, 1])
    for one in (stacked, manijax.load(tmp_path)):
        np.testing.assert_allclose(one.log_prob(z), wanted, atol=1e-4)
    np.testing.assert_allclose(stacked[[2, 0], 1].log_prob(z), wanted[[2, 0], 1], atol=1e-4)


def test_a_jacobian_in_a_density_has_the_shapes_of_its_arrays():
    found = [
        jax.jit(jacobian(lambda d: d.log_prob(R[1])))(directions())
        for jacobian in (jax.jacfwd, jax.jacrev)
    ]
    for one in found:
        wanted = np.sum(R[0] * R[1], 1) - 1 / np.tanh(4) + 1 / 4
        np.testing.assert_allclose(one.concentration, wanted, atol=1e-5)
        assert one.mean.shape == (3, 3, 3)


@pytest.mark.parametrize("name", [name for name in DENSITIES if name != "transformer"])
def test_complex_numbers_are_refused(name):
    d = DENSITIES[name]()
    with pytest.raises(TypeError, match="must be real"):
        d.log_prob(np.ones(d.manifold.shape, complex))
    for field in dataclasses.fields(d):
        if isinstance(value := getattr(d, field.name), np.ndarray | jax.Array | float):
            with pytest.raises(TypeError, match="must be real"):
                dataclasses.replace(d, **{field.name: value + 0j})


@pytest.mark.parametrize(
    ("methods", "law"),
    [
        ({"log_prob": lambda d, x: VonMisesFisher.log_prob(frozen(d), x)}, "in concentration"),
        ({"sample": lambda d, *a: VonMisesFisher.sample(frozen(d), *a)}, "derivative in concen"),
        ({"batch_shape": ()}, "come out of vmap"),
    ],
)
def test_a_faulty_density_is_caught(methods, law):
    cls = jax.tree_util.register_dataclass(type("Faulty", (VonMisesFisher,), methods))
    with pytest.raises(AssertionError, match=law):
        check_transformations(cls(R[0, 0], np.float32(4)), KEY)


def frozen(d):
    return VonMisesFisher(d.mean, jax.lax.stop_gradient(d.concentration))
