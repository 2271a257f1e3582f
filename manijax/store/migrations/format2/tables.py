"""The table models of format 2, and the modules that ``learn_density`` gave."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from manijax import nn
from manijax.density.estimators.dependence import row_keys
from manijax.density.estimators.kernels import ConditionalKernels
from manijax.density.estimators.students import ConditionalStudents
from manijax.store.tree import Arrays, Node, under
from manijax.tables.held_out import in_halves
from manijax.tables.learning import LearnedDensity
from manijax.tables.networks import untrained_network
from manijax.tables.stacking import Stack

_KERNEL_FIELDS = ("points", "values", "weights", "rungs", "widths", "sharpness")
_PEAK_FIELDS = ("centre", "scale", "freedom", "slope", "log_weight", "mean", "variance")


def _columns(node: Node) -> Node:
    """Their ``source`` is the context of the networks beside them, where `_ensemble` finds it."""
    return Node("Covariates", {"sizes": node["sizes"]})


def _part(node: Node) -> Node:
    """Each method had the symmetry, which the stack now has for all."""
    if node.tag == "Networks":
        return node["ensemble"]
    shared = {"covariates": node["columns"], "manifold": node["symmetry"]["space"]}
    if node.tag == "Kernels":
        return Node("ConditionalKernels", {name: node[name] for name in _KERNEL_FIELDS} | shared)
    fields = dict(zip(_PEAK_FIELDS, node["peaks"]))
    fields |= {"mixture": node["members"], "shares": node["shares"]}
    return Node("ConditionalStudents", fields | shared)


def _methods(node: Node) -> Node:
    parts = tuple(map(_part, node["parts"]))
    symmetry = node["parts"][0]["symmetry"]
    return Node("Stack", {"parts": parts, "shares": node["shares"], "symmetry": symmetry})


def _table_model(node: Node) -> Node:
    """It held the held-out rows themselves. Their keys and their exact values keep its answers."""
    points, values, weights, scores = node["checks"]
    keys, first = np.unique(row_keys(points, values), return_index=True)
    held_out = {
        "scores": scores,
        "weights": weights,
        "lows": values,
        "highs": values,
        "keys": in_halves(keys),
        "key_scores": scores[first],
    }
    fields = {"stack": node["methods"], "encoder": node["inputs"]}
    fields["held_out"] = Node("HeldOut", held_out)
    fields |= {name: node[name] for name in ("rows", "comparison", "notes", "layout")}
    return Node("TableModel", fields)


def _in_stack(named: dict[str, Any], *, with_rest: bool) -> dict[str, Any]:
    """An ensemble's weights or modes, by their paths in a module whose stack starts with it."""
    moved = {}
    for path, value in named.items():
        if not path.startswith("rest."):
            moved[f"stack.parts.0.{path}"] = value
        elif with_rest:
            moved[path.replace("rest.", "stack.parts.1.", 1)] = value
    return moved


def _ensemble(node: Node) -> Node:
    """It could hold a further model, the ``rest``, which took a ``share`` of the mass."""
    networks = Node("Ensemble", {name: node[name] for name in ("members", "frames", "weights")})
    rest = node.fields.get("rest")
    if rest is None:
        return replace(node, fields=networks.fields)
    # `learn_density` put the other methods there, whose arrays are all among their fields.
    is_stack = rest.tag == "Stack" and not rest.own
    context = None
    if is_stack:
        # The networks now read the covariates, which give the same token as the caller's context.
        context = node["members"][0]["context"]
        covariates = {"context": rest["parts"][0]["covariates"] if context else None}
        members = [replace(one, fields=one.fields | covariates) for one in node["members"]]
        networks.fields["members"] = tuple(members)
    else:
        no_symmetry = Node("FactorSymmetry", {"space": None, "names": ()})
        rest = Node("Stack", {"parts": (rest,), "shares": np.ones(1), "symmetry": no_symmetry})
    shares = np.r_[1 - node["share"], node["share"] * rest["shares"]].astype(np.float32)
    stack = Node("Stack", rest.fields | {"parts": (networks, *rest["parts"]), "shares": shares})
    return Node(
        "LearnedDensity",
        {"stack": stack, "context": context},
        _in_stack(node.weights, with_rest=not is_stack),
        _in_stack(node.modes, with_rest=not is_stack),
    )


def _stack_of(arrays: Arrays, like: Stack) -> Stack:
    """From a result's arrays alone. Its covariates and its networks' share were not saved."""
    students = next(part for part in like.parts if isinstance(part, ConditionalStudents))
    shared: list[Any] = [students.covariates, students.manifold]
    network = untrained_network(like.symmetry.space, shared[0], np.uint32(0), students.centre)
    members = [nnx.clone(network) for _ in arrays["frames"]]
    parts: list[Any] = [nn.Ensemble(members, arrays["frames"], arrays["weights"])]
    rest = arrays["rest.shares"]
    for k in range(len(rest)):
        own = jax.device_put(under(f"rest.parts.{k}.", arrays))
        if "rungs" in own:
            fields = [own[name] for name in _KERNEL_FIELDS]
            parts.append(ConditionalKernels(*fields, *shared))
        else:
            fields = [own[f"peaks.{place}"] for place in range(len(_PEAK_FIELDS))]
            fields += [own["members"], own["shares"]]
            parts.append(ConditionalStudents(*fields, *shared))
    share = sum(one for part, one in zip(like.parts, like.shares) if isinstance(part, nn.Ensemble))
    return Stack(tuple(parts), jnp.append(share, (1 - share) * rest), like.symmetry)


def in_own_module(saved: Node, like: nnx.Module) -> tuple[Node, nnx.Module]:
    """A user's module had the arrays of any result of ``learn_density`` by their paths alone.

    So that result is built in a copy of ``like``, and its weights move to their places there.
    """
    like = nnx.clone(like)
    weights = dict(saved.weights)
    for path, module in list(nnx.iter_modules(like)):
        prefix = "".join(f"{part}." for part in path)
        arrays = under(prefix, saved.weights)
        if isinstance(module, LearnedDensity) and "rest.shares" in arrays:
            module.stack = nnx.data(_stack_of(arrays, module.stack))
            for name in arrays:
                del weights[prefix + name]
            moved = _in_stack(arrays, with_rest=False)
            weights |= {prefix + name: array for name, array in moved.items()}
    return replace(saved, weights=weights), like


def _components(node: Node) -> Node:
    return Node("MixtureSameFamily", {"members": node["parts"], "weights": node["weights"]})


CONVERTERS: dict[str, Callable[[Node], Any]] = {
    "Bells": lambda node: replace(node, tag="KernelEstimate"),
    "Columns": _columns,
    "Components": _components,
    "Ensemble": _ensemble,
    "Given": lambda node: replace(node, tag="CovariateEncoder"),
    "Methods": _methods,
    "Symmetry": lambda node: replace(node, tag="FactorSymmetry"),
    "TableModel": _table_model,
}
