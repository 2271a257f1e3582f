import os
import subprocess
import sys
from importlib.metadata import version

SUMS = """
import numpy as np, jax
x = np.float32(np.random.default_rng(0).normal(size=(40_000, 3)))
turned = lambda x, m: ((m @ x.T) ** 2).sum(0)
np.testing.assert_allclose(jax.jit(turned)(x, x[:3]), turned(x, x[:3]), 1e-4, 1e-4)
"""


def run(script):
    env = os.environ | {"XLA_FLAGS": "", "JAX_PLATFORMS": "cpu"}
    return subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True)


def test_large_sums_are_right_once_the_library_is_imported():
    done = run(f"import jax, manijax{SUMS}")
    assert done.returncode == 0 and "import it before" not in done.stderr


def test_an_import_that_comes_too_late_says_so():
    done = run("import jax; jax.devices(); import manijax")
    assert ("import it before" in done.stderr) == (version("jaxlib") == "0.10.2")
