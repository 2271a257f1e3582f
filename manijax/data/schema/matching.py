"""Where the columns of a model's table are in another: by name, by form or by position."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from manijax._core.errors import option
from manijax.data.schema import directions, factors, places, rotations
from manijax.data.schema.header import BY_OPTION, Header
from manijax.data.schema.layout import Covariate, Factor, PointSchema
from manijax.data.schema.names import without_unit
from manijax.data.schema.units import dimension_of, per_base


def _by_position(header: Header, model: PointSchema) -> dict[int, int]:
    """Where either table has no header, the column for each of the model's."""
    if header.is_named and model.is_named:
        return {}
    used = {k for factor in model.factors for k in factor.columns}
    used |= {one.column for one in model.given}
    if header.width == model.width:
        return {k: k for k in used}
    return dict(zip(sorted(used), range(len(used)))) if header.width == len(used) else {}


def _moved(header: Header, like: Factor, columns: Sequence[int], why: str) -> Factor:
    """The model's factor in these columns. An order that is stated for them wins."""
    is_told = header.options.quaternion_order or len(header.comments.quaternion_orders()) == 1
    if like.form == "quaternion" and is_told and all(header.names[k].axis != "w" for k in columns):
        in_order = [k for _, k in sorted(zip(like.columns, columns))]
        columns = rotations.quaternion(header, in_order, why).used
    if like.form == "matrix" and header.options.matrix_order and len(columns) == 9:
        columns = rotations.matrix(header, sorted(columns), why).used
    sides = places.place(header, columns, why).sides if like.form == "place" else like.sides
    return replace(like, columns=tuple(columns), why=why, sides=sides)


def _of_family(header: Header, family: str, taken: Collection[int]) -> list[Factor]:
    if family == "place":
        return places.named_places(header, taken)
    if family == "direction":
        return directions.named_directions(header, taken) or factors.only_vectors(header, taken)
    return factors.named_rotations(header, taken) if family == "rotation" else []


def _is_told(header: Header, family: str) -> bool:
    """Whether the user says where a place, a direction or a rotation is."""
    if family == "rotation":
        return rotations.from_roles(header, header.given, BY_OPTION) is not None
    roles = {
        "place": {"lat", "lon"},
        "direction": {"direction", "position", "x", *directions.PAIR_ROLES},
    }
    return any(header.given.get(role) for role in roles.get(family, ()))


def match_factor(
    header: Header, model: PointSchema, like: Factor, angles: Sequence[int], taken: Collection[int]
) -> Factor:
    """A model's factor: as the user says, or by its names, or in another form, or by position."""
    names = ", ".join(like.names)
    if like.form == "torus" and angles:
        if len(angles) != len(like.columns):
            raise header.error(f"{option('angles')} must give one column for each of {names}")
        return _moved(header, like, angles, BY_OPTION)
    located = [header.locate(name) for name in like.names]
    named = tuple(k for k in located if k is not None)
    is_alone = [factor.family for factor in model.factors].count(like.family) == 1
    is_told = is_alone and _is_told(header, like.family)
    if len(named) == len(located) and not is_told:
        return _moved(header, like, named, "named as in the model")
    others = _of_family(header, like.family, taken) if is_alone else []
    if len(others) == 1:
        other = replace(others[0], kind=like.kind)
        is_same = other.columns == named or (is_told and other.columns == like.columns)
        if is_same and (other.form, other.roles) == (like.form, like.roles):
            return replace(like, columns=other.columns, why=other.why, sides=other.sides)
        return other
    if positions := _by_position(header, model):
        columns = [positions[k] for k in like.columns]
        if not header.is_named:
            header.refuse_stray(option("angles" if like.form == "torus" else "columns"))
        found = _moved(header, like, columns, "placed as in the model's table")
        if header.is_named or model.is_named:
            numbers = ", ".join(str(k + 1) for k in columns)
            doubt = f"columns {numbers} were taken for the model's {names}, by position"
            return replace(found, doubts=(doubt,))
        return found
    lacking = ", ".join(name for name, k in zip(like.names, located) if k is None)
    advice = (
        f"name the columns so, or give {option('angles' if like.form == 'torus' else 'columns')}"
    )
    raise header.error(f"lacks {lacking}, for the model's {like.kind}: {advice}")


def _scale(header: Header, column: int, name: str) -> float:
    """What takes a column's numbers to the unit that is in the model's name for it."""
    here = without_unit(header.title(column))[1]
    there = without_unit(name)[1]
    if not here or not there or here.lower() == there.lower():
        return 1
    dimension = dimension_of(here)
    if not dimension or dimension != dimension_of(there):
        raise header.error(f"has {header.title(column)}, but the model was given {name}")
    return (per_base(there, dimension) or 1) / (per_base(here, dimension) or 1)


def match_given(header: Header, model: PointSchema) -> tuple[Covariate, ...]:
    positions = _by_position(header, model)
    found = []
    for one in model.given:
        column = header.locate(one.name)
        if column is None and (column := positions.get(one.column)) is None:
            raise header.error(f"has no column {one.name!r}, which the model is given")
        scale = 1 if one.is_category else _scale(header, column, one.name)
        found.append(replace(one, column=column, scale=scale))
    return tuple(found)


def match_weights(header: Header, model: PointSchema) -> Covariate | None:
    """If this table has the model's column."""
    if not model.weights:
        return None
    column = header.locate(model.weights.name)
    if column is None and header.width == model.width and not (header.is_named and model.is_named):
        column = model.weights.column
    return None if column is None else replace(model.weights, column=column)
