import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from scipy.spatial.transform import Rotation

import manijax
from manijax import density, nn
from manijax.density import BallChart, Bins
from manijax.geometry import SO3, Euclidean, Power, Product, Sphere, Stiefel, Torus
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


@pytest.mark.parametrize("name", ["image", "tokens"])
def test_the_loss_is_the_score_less_a_constant_also_after_saving(name, tmp_path):
    model, context = build(name)
    x = R if model.chart.manifold == SO3() else R[:, 0]
    manijax.save(tmp_path, model)
    gap = jax.jit(lambda m: m.loss((context, x)) + m(context).log_prob(x).mean())
    halved = jax.tree.map(lambda a: a / 2, model)
    assert gap(manijax.load(tmp_path)) == gap(model) == pytest.approx(gap(halved).item(), abs=1e-4)


def test_entries_read_one_at_a_time_equal_those_read_at_once_and_see_no_later_one(monkeypatch):
    monkeypatch.setattr("manijax.nn.branches._BLOCK", 4)
    space = Product(Power(SO3(), 2), Torus(2), Euclidean(1))
    model = nn.DensityModel(space, nn.Category(2), width=8, depth=2, heads=2, rngs=nnx.Rngs(0))
    decoder = shaken(model)(np.arange(2)).network
    values = model.chart.spell(space.sample(KEY, (2, 3))).values
    whole, _ = jax.jit(lambda: decoder.advance(decoder.begin(3), values, 0, 10))()
    state, step = decoder.begin(3), jax.jit(decoder.advance, static_argnums=3)
    for place in range(10):
        features, state = step(state, np.where(np.arange(11) <= place, values, 0), place, 1)
        np.testing.assert_allclose(features[:, :, 0], whole[:, :, place], atol=1e-4)
    assert np.all(np.abs(whole[:, 0] - whole[:, 1]).max(-1)[:, 1:] > 1e-3)


def test_the_loss_in_one_pass_is_that_of_the_decoder_also_with_units():
    space = Product(SO3(), Torus(1), Euclidean(2))
    model = nn.DensityModel(space, nn.Features(2), width=8, depth=2, heads=2, rngs=nnx.Rngs(0))
    *rest, position = space.split(space.sample(KEY, (3,)))
    x, context = space.join(*rest, 50 + 9 * position), IMAGES[:, 0, :2, 0]
    model = shaken(model)
    model.measure(x)
    one, two = jax.jit(lambda m: (m.loss((context, x)), m(context).loss(x).mean()))(model)
    assert one == pytest.approx(two.item(), abs=1e-4)


def test_a_batch_is_indexed_as_an_array_and_broadcasts_as_one():
    model, _ = build("features")
    d = model(np.float32(RANDOM.normal(size=(3, 1, 2))))
    table = d.log_prob(R)
    assert table.shape == (3, 3) and [one.batch_shape for one in d] == [(1,)] * 3
    np.testing.assert_allclose(d[[2, 0], 0].log_prob(R[:2]), table[[2, 0], [0, 1]], atol=1e-5)
    with pytest.raises(IndexError):
        d[3]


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
    grid = density.rotation_grid(0)
    scores = model.log_prob(np.zeros(len(grid), int), grid, 3)
    assert np.pi**2 * np.exp(scores).mean() == pytest.approx(1, abs=0.03) and scores.std() > 0.01


def test_ipdfs_mode_is_a_peak_between_the_grids_points():
    model = shaken(nn.IPDF(nn.Category(2), width=8, depth=1, hidden=8, rngs=nnx.Rngs(0)))
    context = np.arange(2)
    mode = model.mode(context, 1)
    nearby = np.float32(Rotation.from_rotvec(RANDOM.normal(0, 0.05, (200, 3))).as_matrix())
    candidates = jnp.concatenate([mode[None], nearby[:, None] @ mode])
    losses = jax.jit(nn.IPDF.losses)(model, context, candidates, density.rotation_grid(0))
    assert np.all(np.mean(losses[1:] > losses[0], 0) > 0.9)


def test_mistakes():
    model, context = build("features")
    with pytest.raises(ValueError, match="this model's context is Features"):
        model()
    with pytest.raises(ValueError, match="x must have shape"):
        model(context).log_prob(R[:2, :2])
    with pytest.raises(ValueError, match="Stiefel.*pass a density.Chart"):
        nn.DensityModel(Stiefel(3, 2), rngs=nnx.Rngs(0))
    with pytest.raises(ValueError, match="serves none of this chart's coordinates"):
        nn.DensityModel(Torus(2), conditional=Bins(5), rngs=nnx.Rngs(0))
    with pytest.raises(TypeError, match="pass a module as encoder="):
        nn.DensityModel(SO3(), nnx.Linear(2, 2, rngs=nnx.Rngs(0)), rngs=nnx.Rngs(0))
