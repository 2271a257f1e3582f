"""The public names and signatures, as docs/api.md. Run this module to rewrite the page."""

import dataclasses
import importlib
import inspect
from pathlib import Path

from manijax.density import Conditional, Density
from manijax.density.batching import Batched

PAGE = Path(__file__).parents[1] / "docs/api.md"
PACKAGES = (
    "geometry nn train optim flow density density.estimators data forecast pose tables evaluation "
    "metrics plot testing"
)
HEAD = """# Public API

These names and signatures keep working in later releases. Whatever is not listed may change.
`help(name)` has the shapes and the details. Sets also have the methods of their
[protocols](manifolds.md#protocols).
"""
# Models come from `fit` and `learn_density`, and tables from their readers.
NOT_BUILT_BY_HAND = {"Forecaster", "TableModel", "Evaluation", "LearnedProjection"}
NOT_BUILT_BY_HAND |= {"PointTable"}
INTERNAL_FIELDS = {"predictors", "row_rate", "stack", "encoder", "held_out"}
INTERNAL_METHODS = {"index", "legal", "span"}
INTERNAL_METHODS |= {"seconds_ahead", "motion", "last_stretch", "adaptation", "knots"}
INTERNAL_METHODS |= {"parts", "rank", "own_batch", "pick", "statistics", "diagonalised"}
INTERNAL_METHODS |= {"held_sample", "scored_sample"}


def _is_public(field):
    return field[0] != "_" and field not in INTERNAL_FIELDS


def signature(function):
    parameters = [
        p.replace(annotation=p.empty)
        for p in inspect.signature(function).parameters.values()
        if p.name != "self"
    ]
    return str(inspect.Signature(parameters))


def entry(label, value, indent=""):
    summary = " ".join((value.__doc__ or "").split("\n\n")[0].split()).replace("``", "`")
    return f"{indent}- `{label}`" + (f": {summary}" if summary else "")


def describe(name, value):
    if not inspect.isclass(value):
        return [entry(name + signature(value), value)]
    built = name not in NOT_BUILT_BY_HAND and not getattr(value, "_is_protocol", False)
    maker = value if issubclass(value, tuple) else value.__init__
    lines = [entry(name + (signature(maker) if built else ""), value)]
    if not built and dataclasses.is_dataclass(value):
        fields = [f"`{f.name}`" for f in dataclasses.fields(value) if _is_public(f.name)]
        lines.append(f"  - Fields: {', '.join(fields)}")
    is_set = value.__module__.startswith("manijax.geometry") and built and hasattr(value, "shape")
    # Each conditional lists the `loss` that it inherits. Only a new density needs `take`.
    inherited = ["loss"] if Conditional in value.__mro__[1:] and "loss" not in vars(value) else []
    # A density lists what it has from a base that is not public.
    if Batched in value.__mro__[2:]:
        inherited = [key for key in vars(value.__base__) if key not in vars(value)]
    for key in [k for k in vars(value) if k != "take" or value is Density] + inherited:
        member = getattr(value, key, None)
        shared = is_set and key not in ("exp", "log", "split", "join", "hat")
        public = (key[0] != "_" or key == "__call__") and key not in INTERNAL_METHODS
        if public and not shared and callable(member) and not inspect.isclass(member):
            lines.append(entry(f".{key}{signature(member)}", member, "  "))
    return lines


def section(module):
    lines, inner = [f"\n## `{module.__name__}`\n"], []
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.ismodule(value):
            inner += section(value)
        elif module.__name__.count(".") < 2 or not inspect.isclass(value):
            lines += describe(name, value)
    return lines + inner


def page():
    names = ["manijax", *(f"manijax.{name}" for name in PACKAGES.split())]
    lines = [line for name in names for line in section(importlib.import_module(name))]
    return HEAD + "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
