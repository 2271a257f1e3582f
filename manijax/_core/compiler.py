"""The compiler's options: for a quick compilation, and against a fault."""

import functools
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from jaxlib.version import __version__

_COMPILER = "jax._src.compiler"
_OPTION = "xla_cpu_experimental_ynn_fusion_type"
_ALL_BUT_SUMS = "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT,LIBRARY_FUSION_TYPE_INDIVIDUAL_CONVOLUTION"

# For ``jax.jit(compiler_options=QUICK)`` at the top level, where a program runs only briefly. It
# compiles about ten times as fast. Large matrix products run as fast as ever, and the rest slower.
QUICK: dict[str, int | bool] = {
    "xla_backend_optimization_level": 0,
    "xla_cpu_parallel_codegen_split_count": 1,
}
if __version__.startswith("0.10."):
    QUICK["xla_cpu_use_fusion_emitters"] = False


def _add_option(compiler: ModuleType) -> None:
    original = compiler.get_compile_options

    @functools.wraps(original)
    def with_option(*arguments: Any, **keywords: Any) -> Any:
        if _OPTION not in os.environ.get("XLA_FLAGS", ""):
            given = keywords.get("env_options_overrides") or {}
            keywords["env_options_overrides"] = {_OPTION: _ALL_BUT_SUMS, **given}
        return original(*arguments, **keywords)

    compiler.get_compile_options = with_option  # type: ignore[attr-defined]


class _OnImport:
    """Waits for JAX, which takes too long to import for a command that may not need it."""

    @staticmethod
    def find_spec(name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        spec: Any = PathFinder.find_spec(name, path) if name == _COMPILER else None
        if spec is not None:
            execute = spec.loader.exec_module

            def exec_module(module: ModuleType) -> None:
                execute(module)
                _add_option(module)

            spec.loader.exec_module = exec_module
        return spec


def avoid_wrong_sums() -> None:
    """Stop jaxlib 0.10.2, the last for Python 3.11, from handing a CPU's sums to YNNPACK.

    Fused with a transposition or a broadcast, a large sum comes back wrong, with no error:
    https://github.com/jax-ml/jax/issues/39103. The option goes with each compilation, since XLA
    reads ``XLA_FLAGS`` only once, and a child process with another jaxlib would die of it.
    """
    if __version__ != "0.10.2":
        return
    if _COMPILER in sys.modules:
        _add_option(sys.modules[_COMPILER])
        sys.modules["jax"].clear_caches()
    else:
        sys.meta_path.insert(0, _OnImport)
