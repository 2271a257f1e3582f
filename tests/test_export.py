import re
import subprocess
import sys

import jax
import numpy as np
from flax import nnx

from manijax import density, nn
from manijax import geometry as g
from tests.models import shaken

R = np.asarray(g.SO3().sample(jax.random.key(0), (5,)))
SERVE = """
import sys, jax, numpy as np
function = jax.export.deserialize(bytearray(open(sys.argv[1] + "/model", "rb").read()))
np.savez(sys.argv[1] + "/outputs", *function.call(np.load(sys.argv[1] + "/r.npy")))
assert "manijax" not in sys.modules and "flax" not in sys.modules
"""


def for_any_batch(function):
    batch = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, 3, 3"), np.float32)
    return jax.export.export(jax.jit(function), platforms=("cpu", "cuda", "tpu"))(batch)


def test_models_run_at_any_batch_size_without_the_library(tmp_path):
    size = {"width": 8, "depth": 1, "rngs": nnx.Rngs(0)}
    predictor = shaken(nn.Transformer(nn.Projected(g.SO3()), **size))
    member = shaken(nn.DensityModel(g.SO3(), nn.Features(3), **size))
    density = nn.Ensemble([member], R[:1], np.ones(1))

    def serve(r):
        d = density(r[:, 0])
        return predictor(r[:, None]), d.log_prob(r), d.mode(), d.sample(jax.random.key(0))

    (tmp_path / "model").write_bytes(for_any_batch(serve).serialize())
    served = jax.export.deserialize(bytearray((tmp_path / "model").read_bytes()))
    for_cuda = jax.jit(served.call).trace(R).lower(lowering_platforms=("cuda",)).as_text()
    assert "dot_general" in for_cuda and "lapack" not in for_cuda
    np.save(tmp_path / "r", R)
    subprocess.run([sys.executable, "-c", SERVE, tmp_path], check=True)
    *outputs, drawn = np.load(tmp_path / "outputs.npz").values()
    for got, wanted in zip(outputs, jax.jit(lambda r: serve(r)[:3])(R), strict=True):
        np.testing.assert_allclose(got, wanted, atol=2e-3)
    assert g.SO3().violation(drawn).max() < 1e-5


def test_the_kernels_and_their_gradients_lower_for_accelerators_without_a_solver():
    def total(r):
        t = g.se3.exp(r.reshape(-1, 9)[:, :6])
        projected = g.so3.project(r), g.psd.project(r), g.stiefel.project(r[..., :2])
        return sum(a.sum() for a in (*projected, g.so3.log(r), g.se3.log(g.se3.project(t))))

    text = for_any_batch(jax.grad(total)).mlir_module()
    assert set(re.findall(r"custom_call @(\w+)", text)) == {"shape_assertion"}


def test_an_accelerator_gets_fewer_and_larger_chunks():
    kernel = density.KernelEstimate(np.zeros((2**12, 1), np.float32), 0.1, g.Euclidean(1))
    traced = jax.jit(kernel.log_prob).trace(np.zeros((2**15, 1), np.float32))
    for platform, own, other in (("cpu", 128, 4096), ("cuda", 4096, 128)):
        text = traced.lower(lowering_platforms=(platform,)).as_text()
        assert f"1x{own}x4096xf32" in text and f"1x{other}x4096xf32" not in text
