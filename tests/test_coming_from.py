"""Each line of the manual's table gives the same answer in every library."""

import functools
import inspect
import typing
from pathlib import Path

import jax
import numpy as np
import pytest
from scipy.spatial import transform

from manijax import geometry
from tests.geometry.derivatives import quickly

PAGE = (Path(__file__).parents[1] / "docs/geometry.md").read_text(encoding="utf-8")
TABLE = PAGE.split("| jaxlie | Note |\n")[1].split("\n\n")[0].splitlines()[1:]
ROWS = [[cell.strip(" `") for cell in line.split("|")[1:5]] for line in TABLE]

RANDOM = np.random.default_rng(0)
TURNS = transform.Rotation.from_rotvec(0.7 * RANDOM.normal(size=(6, 3)))
MOTIONS = transform.RigidTransform.from_exp_coords(RANDOM.normal(size=(2, 6)))
ROTATIONS = {"r": TURNS[0], "s": TURNS[1], "rs": TURNS[2:]}
POSES = {"T": MOTIONS[0], "U": MOTIONS[1]}
SHAPES = {"w": 3, "v": 6, "e": 3, "u": 6, "p": 3, "a": (5, 3), "b": (5, 3)}
PLAIN = {name: RANDOM.normal(size=shape) for name, shape in SHAPES.items()}
PLAIN |= {"q": TURNS[0].as_quat(), "times": np.array([0, 1, 2.5, 3])}
ARRAYS = PLAIN | {name: value.as_matrix() for name, value in (ROTATIONS | POSES).items()}


def run(column, names):
    """The cells of a column, by row, as arrays."""
    results = {k: eval(row[column], dict(names)) for k, row in enumerate(ROWS) if row[column]}
    for k, result in results.items():
        for method in ("as_matrix", "to_homogeneous"):
            if hasattr(result, method):
                results[k] = getattr(result, method)()
    return results


@functools.cache
def ours():
    return quickly(lambda arrays: run(0, vars(geometry) | arrays))(ARRAYS)


def scipy():
    classes = {"R": transform.Rotation, "RT": transform.RigidTransform}
    return run(1, vars(transform) | classes | PLAIN | ROTATIONS | POSES)


def roma():
    roma, torch = pytest.importorskip("roma"), pytest.importorskip("torch")
    tensors = {name: torch.tensor(value, dtype=torch.float32) for name, value in ARRAYS.items()}
    poses = {name: roma.Rigid.from_homogeneous(tensors[name]) for name in POSES}
    return run(2, vars(roma) | tensors | poses | {"torch": torch})


def jaxlie():
    import jaxlie

    def cells(arrays):
        rotations = {name: jaxlie.SO3.from_matrix(arrays[name]) for name in ROTATIONS}
        poses = {name: jaxlie.SE3.from_matrix(arrays[name]) for name in POSES}
        return run(3, vars(jaxlie) | arrays | rotations | poses)

    return quickly(cells)(ARRAYS)


@pytest.mark.parametrize("library", [scipy, roma, jaxlie])
def test_the_table_is_true(library):
    theirs = library()
    assert len(theirs) > 10
    for k, value in theirs.items():
        np.testing.assert_allclose(ours()[k], np.asarray(value), atol=1e-5, err_msg=ROWS[k][0])


def test_numpy_arrays_pass_the_annotations():
    """No parameter of a public function is for JAX's arrays alone."""
    modules = filter(inspect.ismodule, (getattr(geometry, name) for name in geometry.__all__))
    functions = [getattr(m, name) for m in modules for name in m.__all__ if name.islower()]
    assert len(functions) > 80
    for function in functions:
        for name, annotation in function.__annotations__.items():
            kinds = [
                getattr(k, "array_type", None) for k in typing.get_args(annotation) or [annotation]
            ]
            assert name == "return" or jax.Array not in kinds or np.ndarray in kinds, (
                function,
                name,
            )
