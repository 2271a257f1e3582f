import dataclasses
import json
import shutil
import socket
from pathlib import Path

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

from manijax import nn
from manijax.geometry import ClosedBall
from manijax.train import Config, checkpoint, fit, mse
from tests.train import runs
from tests.train.runs import Net, X, Y

pytestmark = pytest.mark.filterwarnings("ignore:training stopped. interrupted")
FIXTURES = Path(__file__).parents[1] / "fixtures/checkpoints"


def unpack(name, folder):
    shutil.unpack_archive(FIXTURES / f"{name}.tar.gz", folder, filter="data")
    return folder


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def arrays(model):
    return jax.tree.map(checkpoint.devices.to_host, nnx.state(model))


def small(folder, w=1.0, x=X, y=Y, config=Config(epochs=4), **options):  # noqa: B008
    def loss(w, batch, key):
        return jnp.mean((w["a"] * batch[0] + w["b"] - batch[1]) ** 2)

    return fit({"a": w, "b": w}, loss, (x, y), None, config, checkpoint=folder, **options)


def test_awkward_state_resumes_exactly_in_an_awkward_folder(tmp_path, caplog):
    """bfloat16, keys and an empty array, under a "[", beside a user's numbered things."""

    def run(folder):
        model = Net(dtype=jnp.bfloat16)
        model.nothing = nnx.Param(jnp.zeros((0, 3), jnp.bfloat16))
        return fit(model, mse, (X, Y), (X, Y), runs.CONFIG, checkpoint=folder)

    folder = tmp_path / "runs [1]" / "*"
    for name in ("1/notes", "99/about/metadata", "2", "4.orbax-checkpoint-tmp/state"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("mine")
    before = contents(folder)
    runs.cut_short(run, folder)
    (model, history), (unbroken, record) = run(folder), run(None)
    assert "resuming after epoch 3" in caplog.text and history.valid_loss == record.valid_loss
    chex.assert_trees_all_equal(arrays(model), arrays(unbroken), strict=True)
    assert model.first.kernel.dtype == jnp.bfloat16 and before.items() < contents(folder).items()


def test_another_run_is_refused_and_rounding_is_not(tmp_path, caplog):
    adam = {"optimizer": optax.adam(0.1)}
    small(tmp_path, **adam)
    small(tmp_path, x=X * np.float32(1 + 1e-6 * np.sin(X)), **adam)
    assert "resuming after epoch 4" in caplog.text
    swapped = Y[[7, *range(1, 7), 0, *range(8, 64)]]
    for cause, options in [
        ("the data", {"y": -Y}),
        ("the data", {"y": swapped}),
        ("the weights", {"w": -1.0}),
        ("epochs was 4", {"config": Config(epochs=5)}),
        ("other arrays", {"trainable": nnx.PathContains("a")}),
        ("optimiser", {"optimizer": optax.adam(0.2)}),
        ("optimiser", {"optimizer": None}),
    ]:
        with pytest.raises(ValueError, match=cause):
            small(tmp_path, **adam | options)


def test_a_model_that_differs_in_no_array_is_refused(tmp_path):
    def run(constraint):
        model, x = nn.Readout(constraint, 2, rngs=nnx.Rngs(0)), np.eye(2, dtype=np.float32)
        fit(model, lambda m, x, _: m(x, x).mean(), x, None, Config(epochs=1), checkpoint=tmp_path)

    run(nn.Projected(ClosedBall(2, 3.0)))
    with pytest.raises(ValueError, match=r"model\.constraint\.projector\.radius was 3"):
        run(nn.Projected(ClosedBall(2, 4.0)))
    with pytest.raises(ValueError, match=r"model\.constraint was Projected"):
        run(nn.Unconstrained((2,)))


def test_a_stated_identity_stands_for_computed_weights_and_data(tmp_path):
    first, _ = small(tmp_path, identity=("kitti", X, 10.0))
    again, _ = small(tmp_path, w=2.0, x=-X, identity=("kitti", X, 10.0))
    chex.assert_trees_all_equal(again, first)
    for other in [("euroc", X, 10.0), ("kitti", X[::-1], 10.0), ("kitti", X, 20.0)]:
        with pytest.raises(ValueError, match="other settings, weights or data"):
            small(tmp_path, identity=other)


def test_damage_and_a_newer_format_are_named(tmp_path):
    small(tmp_path)
    state, about = (tmp_path / "manijax-checkpoint/4" / item for item in ("state", "about"))
    shutil.copyfile(state / "2/0", state / "1/0")
    with pytest.raises(ValueError, match="damaged"):
        small(tmp_path)
    (about / "metadata").write_text(json.dumps({"format": checkpoint.FORMAT + 1}))
    with pytest.raises(ValueError, match="newer manijax"):
        small(tmp_path)


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    """A folder that stands for ``gs://``. Each client of the real service is replaced or barred."""
    import fsspec
    import tensorstore
    from etils.epath import backend, gpath
    from fsspec.implementations.local import LocalFileSystem
    from orbax.checkpoint._src.path import gcs_utils

    root = tmp_path / "cloud"
    root.mkdir()

    class Files(LocalFileSystem):
        cachable = False

        @classmethod
        def _strip_protocol(cls, path):
            return str(path).replace("gs://", f"{root}/")

    def barred(*args, **kwargs):
        pytest.fail("the mock has a gap")

    def local(function):
        return lambda spec, **k: (barred if "'gcs" in repr(spec).replace('"', "'") else function)(
            spec, **k
        )

    for name in ("google.auth.default", "gcsfs.GCSFileSystem.__init__", "socket.getaddrinfo"):
        monkeypatch.setattr(name, barred)
    monkeypatch.setattr(socket.socket, "connect", barred)
    monkeypatch.setattr(fsspec, "filesystem", barred)
    monkeypatch.setattr(tensorstore, "open", local(tensorstore.open))
    monkeypatch.setattr(tensorstore.KvStore, "open", local(tensorstore.KvStore.open))
    monkeypatch.setattr(gpath, "_is_tf_installed", lambda: False)
    monkeypatch.setattr(backend.fsspec_backend, "fs", lambda _: Files(auto_mkdir=True))
    monkeypatch.setattr(gcs_utils, "_get_bucket_info", lambda _: gcs_utils._BucketInfo())
    monkeypatch.setattr(
        gcs_utils,
        "get_kvstore_for_gcs",
        lambda path: {"driver": "file", "path": Files._strip_protocol(path)},
    )
    return root


def test_a_bucket_holds_a_checkpoint(bucket, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    runs.cut_short(small, "gs://mock/run", 2)
    chex.assert_trees_all_equal(small("gs://mock/run")[0], small(None)[0])
    assert "resuming after epoch 2" in caplog.text and list(tmp_path.iterdir()) == [bucket]
    assert [path.name for path in (bucket / "mock/run/manijax-checkpoint").iterdir()] == ["4"]


def test_format_1_resumes_a_transformer_to_the_losses_of_its_release(tmp_path, caplog):
    folder = unpack("1-transformer", tmp_path / "[moved]")
    [(_, history)] = runs.transformer(folder)
    np.testing.assert_allclose(
        history.train_loss, [10.518, 8.28, 5.819, 4.265, 3.395, 3.39], rtol=2e-3
    )
    runs.transformer(folder)
    assert caplog.messages == ["resuming after epoch 3", "resuming after epoch 6"]


def test_format_1_resumes_the_schedules_of_several_models(tmp_path, caplog):
    (first, one), (second, two) = runs.many(unpack("1-many", tmp_path))
    assert "resuming after epoch 3" in caplog.text
    assert one.learning_rate == [1, 1, 1, 0.5, 0.5, 0.25] and (one.best_epoch, one.ended) == (
        0,
        "patience",
    )
    assert two.learning_rate == [1, 1, 1, 1, 0.5, 0.5, 0.25]
    np.testing.assert_allclose([first[0], second[0]], [1, 2], atol=1e-3)


def test_format_1_gets_the_statistics_that_it_did_not_keep(tmp_path, caplog):
    folder = unpack("1-stateful", tmp_path)
    with pytest.raises(ValueError, match="other settings, weights or data"):
        fit(Net(1), runs.squared, (X, Y), None, runs.CONFIG, checkpoint=folder)
    # As if the run had ended there, so that no later step gathers any.
    about = json.loads((folder / "3/about/metadata").read_text())
    about["histories"][0]["ended"] = "patience"
    (folder / "3/about/metadata").write_text(json.dumps(about))
    [(model, _)] = runs.stateful(folder)
    hidden = model.first(X)
    assert "resuming after epoch 3" in caplog.text
    np.testing.assert_allclose(model.norm.mean[...], hidden.mean(0), atol=0.2)
    np.testing.assert_allclose(model.norm.var[...], hidden.var(0), rtol=0.2)


def test_format_2_resumes(tmp_path, caplog, monkeypatch):
    [(model, _)] = runs.stateful(unpack("2-stateful", tmp_path))
    monkeypatch.setattr(runs, "CONFIG", dataclasses.replace(runs.CONFIG, beta2=0.999))
    [(unbroken, _)] = runs.stateful(None)
    assert "resuming after epoch 3" in caplog.text
    chex.assert_trees_all_close(arrays(model), arrays(unbroken), atol=5e-3)


def test_format_2_resumes_a_density_model_to_the_losses_of_its_release(tmp_path, caplog):
    [(model, history)] = runs.density(unpack("2-density", tmp_path))
    wanted = [3.03595, 2.78531, 2.74361, 2.62869, 2.56593, 2.54095]
    np.testing.assert_allclose(history.train_loss, wanted, rtol=1e-4)
    assert "resuming after epoch 3" in caplog.text and not model.joint
