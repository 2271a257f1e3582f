import os
import subprocess
import sys

import pytest

SUMS = """
import numpy as np, jax
x = np.float32(np.random.default_rng(0).normal(size=(40_000, 3)))
turned = lambda x, m: ((m @ x.T) ** 2).sum(0)
np.testing.assert_allclose(jax.jit(turned)(x, x[:3]), turned(x, x[:3]), 1e-4, 1e-4)
"""


@pytest.mark.parametrize("start", ["import manijax", "import jax; jax.devices(); import manijax"])
def test_large_sums_are_right_whatever_came_first_and_flags_in_a_file_stay(start, tmp_path):
    flags = tmp_path / "flags"
    flags.write_text("--xla_force_host_platform_device_count=2")
    env = os.environ | {"XLA_FLAGS": str(flags), "JAX_PLATFORMS": "cpu"}
    inherited = f"import os; assert os.environ['XLA_FLAGS'] == {str(flags)!r}"
    script = f"{start}{SUMS}assert jax.device_count() == 2; {inherited}"
    subprocess.run([sys.executable, "-c", script], env=env, check=True)
