"""The compiler's options: for a quick compilation, and against a fault."""

import logging
import os
import sys

from jaxlib.version import __version__

_FLAG = "--xla_cpu_experimental_ynn_fusion_type"

# For ``jax.jit(compiler_options=QUICK)`` at the top level, where a program runs only briefly. It
# compiles about ten times as fast. Large matrix products run as fast as ever, and the rest slower.
QUICK: dict[str, int | bool] = {
    "xla_backend_optimization_level": 0,
    "xla_cpu_parallel_codegen_split_count": 1,
}
if __version__.startswith("0.10."):
    QUICK["xla_cpu_use_fusion_emitters"] = False


def avoid_wrong_sums() -> None:
    """Stop jaxlib 0.10.2, the last for Python 3.11, from handing a CPU's sums to YNNPACK.

    Fused with a transposition or a broadcast, a large sum comes back wrong, with no error:
    https://github.com/jax-ml/jax/issues/39103. XLA reads its flags once, when JAX first computes.
    """
    flags = os.environ.get("XLA_FLAGS", "")
    if __version__ != "0.10.2" or _FLAG in flags:
        return
    os.environ["XLA_FLAGS"] = f"{flags} {_FLAG}=-reduce".strip()
    bridge = sys.modules.get("jax._src.xla_bridge")
    if bridge and bridge.backends_are_initialized() and bridge.default_backend() == "cpu":
        logging.getLogger("manijax").warning(
            "jaxlib 0.10.2 gets some large sums wrong on a CPU. For manijax to prevent that, "
            "import it before JAX first computes anything"
        )
