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
    if header.width == model.width:
        return {k: k for k in range(header.width)}
    used = {k for factor in model.factors for k in factor.columns}
    used |= {one.column for one in model.given}
    return dict(zip(sorted(used), range(len(used)))) if header.width == len(used) else {}


def _moved(header: Header, like: Factor, columns: Sequence[int], why: str) -> Factor:
    """The model's factor in these columns. An order that is stated for them wins."""
    is_told = header.options.quaternion_order or len(header.comments.quaternion_orders()) == 1
    if like.form == "quaternion" and is_told and all(header.names[k].axis != "w" for k in columns):
        in_order = [k for _, k in sorted(zip(like.columns, columns))]
        columns = rotations.quaternion(header, in_order, why).used
    if like.form == "matrix" and header.options.matrix_order and len(columns) == 9:
        columns = rotations.matrix(header, sorted(columns), why).used
    return replace(like, columns=tuple(columns), why=why)


def _of_family(header: Header, family: str, taken: Collection[int]) -> list[Factor]:
    if family == "place":
        return places.named_places(header, taken)
    if family == "direction":
        return directions.named_directions(header, taken) or directions.any_vectors(header, taken)
    return factors.named_rotations(header, taken) if family == "rotation" else []


def match_factor(
    header: Header, model: PointSchema, like: Factor, angles: Sequence[int], taken: Collection[int]
) -> Factor:
    """A model's factor: as the user says, or by its names, or in another form, or by position."""
    names = ", ".join(like.names)
    advice = option("angles" if like.form == "torus" else "columns")
    if like.form == "torus" and angles:
        if len(angles) != len(like.columns):
            raise header.error(f"{advice} must give one column for each of {names}")
        return _moved(header, like, angles, BY_OPTION)
    named = [k for k in map(header.locate, like.names) if k is not None]
    is_named = len(named) == len(like.names)
    is_alone = [factor.family for factor in model.factors].count(like.family) == 1
    is_sought = is_alone and (header.given or not is_named)
    others = _of_family(header, like.family, taken) if is_sought else []
    if len(others) == 1 and not (is_named and others[0].is_inferred):
        other = others[0]
        if not other.is_inferred and (other.form, other.roles) == (like.form, like.roles):
            return replace(like, columns=other.columns, why=other.why)
        return replace(other, kind=like.kind)
    if is_named:
        return _moved(header, like, named, "named as in the model")
    if not (positions := _by_position(header, model)):
        lacking = ", ".join(name for name in like.names if header.locate(name) is None)
        cause = f"lacks {lacking}, for the model's {like.kind}"
        raise header.error(f"{cause}: name the columns so, or give {advice}")
    header.refuse_stray(advice)
    columns = [positions[k] for k in like.columns]
    found = _moved(header, like, columns, "placed as in the model's table")
    if header.is_named == model.is_named:
        return found
    numbers = ", ".join(str(k + 1) for k in columns)
    return replace(
        found, doubt=f"columns {numbers} were taken for the model's {names}, by position"
    )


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


def match_column(header: Header, model: PointSchema, like: Covariate) -> Covariate | None:
    """A model's covariate or weights, if this table has the column."""
    column = header.locate(like.name)
    if column is None and (column := _by_position(header, model).get(like.column)) is None:
        return None
    scale = 1 if like.is_category else _scale(header, column, like.name)
    return replace(like, column=column, scale=scale)
