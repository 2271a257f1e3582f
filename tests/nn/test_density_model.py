import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from scipy.spatial.transform import Rotation

import manijax
from manijax import density, nn
from manijax.density import BallChart, Bins
from manijax.geometry import SO3, Sphere
from tests.models import shaken

RANDOM = np.random.default_rng(0)
KEY = jax.random.key(0)
R = np.float32(Rotation.random(3, rng=0).as_matrix())
IMAGES = np.float32(RANDOM.uniform(size=(3, 4, 4, 1)))
CASES = {
    "image": (BallChart(SO3()), nn.Image(4, 4, 1, 2), Bins(9), IMAGES),
    "category": (BallChart(Sphere(3)), nn.Category(3), Bins(8), np.arange(3)),
    "features": (SO3(), nn.Features(2, (1.0, 2.0), 3.0), None, IMAGES[:, 0, :2, 0]),
    "tokens": (Sphere(3), nn.Tokens(4), None, IMAGES[..., 0]),
    "nothing": (SO3(), None, Bins(5), None),
}


def build(name, **options):
    chart, kind, conditional, context = CASES[name]
    options |= {"conditional": conditional, "width": 8, "depth": 2, "heads": 2}
    return shaken(nn.DensityModel(chart, kind, rngs=nnx.Rngs(0), **options)), context


@pytest.mark.parametrize("name", CASES)
def test_shared_keys_and_values_equal_the_full_pass_also_after_saving(name, tmp_path):
    model, context = build(name)
    x = R if model.chart.manifold == SO3() else R[:, 0]

    @jax.jit
    def in_full(model):
        at = model.chart.locate(x)
        logits, parameters = model.full_pass(context, at.sheet, at.values)
        each = model.conditional.log_prob(parameters, at.values, at.limits)
        return jax.nn.log_softmax(logits)[jnp.arange(3), at.sheet] + each.sum(1) + at.log_jacobian

    manijax.save(tmp_path, model)
    many = manijax.load(tmp_path)(context).log_prob(np.stack([x[::-1], x]))
    np.testing.assert_allclose(many[1], in_full(model), atol=1e-4)
    assert np.abs(many[0] - many[1]).max() > 0.01


def test_no_token_sees_a_later_one():
    model, context = build("features")
    run = jax.jit(lambda sheet, values: model.full_pass(context, sheet, values))
    sheet, values = np.zeros(3, int), np.zeros((3, 3), np.float32)
    logits, parameters = run(sheet, values)
    for k, (sheets, step) in enumerate([(sheet + 1, 0), *((sheet, e / 2) for e in np.eye(3))]):
        new_logits, new = run(sheets, np.float32(values + step))
        assert np.array_equal(new_logits, logits)
        assert np.any(new != parameters, (0, 2)).tolist() == [j >= k for j in range(3)]


def test_samples_and_modes_are_rotations_and_a_bad_item_stays_alone():
    model, context = build("features")
    d = model(np.where(np.arange(3)[:, None] == 1, np.nan, context))
    drawn, mode = d.sample(KEY, (50,)), d.mode()
    assert drawn.shape == (50, 3, 3, 3) and np.isnan(drawn[:, 1]).all() and np.isnan(mode[1]).all()
    scores = d.log_prob(jnp.concatenate([mode[None], drawn]))[:, ::2]
    assert np.all(scores[0] > np.quantile(scores[1:], 0.9, 0))


def test_bfloat16_trains_in_float32_and_a_half_turn_does_no_harm():
    model, _ = build("image", dtype="bfloat16", dropout=0.1)
    half_turns = np.float32(Rotation.from_rotvec(np.pi * np.eye(3)).as_matrix().round())
    loss, gradient = jax.jit(jax.value_and_grad(nn.DensityModel.loss))(
        model, (IMAGES, half_turns), KEY
    )
    assert all(
        a.dtype == "float32" and np.isfinite(a).all() for a in [loss, *jax.tree.leaves(gradient)]
    )


def test_ipdf_integrates_to_one_over_its_chunks():
    model = shaken(nn.IPDF(nn.Category(2), width=8, depth=1, hidden=8, rngs=nnx.Rngs(0)))
    grid = density.rotation_grid(1)
    scores = model.log_prob(np.zeros(len(grid), int), grid, 3)
    assert np.pi**2 * np.exp(scores).mean() == pytest.approx(1, abs=0.02) and scores.std() > 0.01


def test_mistakes():
    model, context = build("features")
    with pytest.raises(ValueError, match="this model's context is Features"):
        model()
    with pytest.raises(ValueError, match="x must have shape"):
        model(context).log_prob(R[:2, :2])
    with pytest.raises(ValueError, match=r"densities live on SO3\(\) or Sphere\(3\)"):
        nn.DensityModel(Sphere(4), rngs=nnx.Rngs(0))
