"""A table's schema of points, from the keywords of `read_points` or from a model's own."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import TypedDict

import numpy as np

from manijax._core.errors import option
from manijax.data.points import phases, symmetry
from manijax.data.points.conversion import file_axes
from manijax.data.points.crystals import SYSTEMS, is_laue_class
from manijax.data.points.row_filter import RowFilter
from manijax.data.schema import Header, directions, matching
from manijax.data.schema.factors import completed, find_factors
from manijax.data.schema.layout import Covariate, Factor, Json, PointSchema
from manijax.data.tabular import Table

Names = str | int | Sequence[str | int]


class PointKeywords(TypedDict, total=False):
    """`read_points` says what each means."""

    angles: Names
    given: Names
    categories: Names
    ignore: Names
    weights: str | int | None
    groups: Names | None
    phase: str | int | None
    symmetry: str | None
    layout: Json | None


def is_ungrouped(keywords: PointKeywords) -> bool:
    return keywords.get("groups") in ("none", ("none",), ["none"])


def expects_crystals(keywords: PointKeywords) -> bool:
    """Whether the user or the model says that the rows are crystals, which have phases."""
    layout = keywords.get("layout")
    if layout and any(factor.crystal for factor in PointSchema.from_json(layout).factors):
        return True
    name = keywords.get("symmetry") or ""
    return keywords.get("phase") is not None or is_laue_class(name) or name.lower() in SYSTEMS


def indices(header: Header, names: Names | None) -> list[int]:
    """The columns of one name or several, each of which may be ``a,b`` or ``3-9``."""
    found = []
    for name in map(str, [names] if isinstance(names, str | int) else names or ()):
        is_list = "," in name and all(name != one.text for one in header.names)
        for part in name.split(",") if is_list else [name]:
            found += header.indices(part)
    return found


def _like(
    table: Table, model: PointSchema, like: Factor, angles: list[int], taken: set[int]
) -> Factor:
    """A model's factor in a plain table."""
    found = matching.match_factor(table.header, model, like, angles, taken)
    if found.crystal or not like.crystal:
        return found
    found = symmetry.as_crystal(table, found, like.crystal.laue)
    if found.crystal and found.crystal.x_along:
        return found
    if not np.allclose(file_axes(like), np.eye(3)):
        table.doubt("its crystals are taken to have x along a*, as in the model's .ctf file")
    return replace(found, crystal=like.crystal)


def _factors(
    rows: RowFilter,
    found: phases.CrystalMap | None,
    model: PointSchema | None,
    keywords: PointKeywords,
    taken: set[int],
) -> list[Factor]:
    header = rows.table.header
    angles = indices(header, keywords.get("angles"))
    if found and found.euler:
        if angles:
            raise header.error(f"holds crystals, whose Euler angles need no {option('angles')}")
        if model and [factor.family for factor in model.factors] != ["rotation"]:
            kinds = " and ".join(factor.kind for factor in model.factors)
            raise header.error(f"holds crystals, but the model is of: {kinds}")
        like = model.factors[0] if model else None
        fitted = like.crystal if like else None
        phase = phases.keep_phase(rows, found, keywords.get("phase"), fitted)
        return [phases.crystal_factor(rows, found, phase, like, keywords.get("symmetry"))]
    if not found and keywords.get("phase") is not None:
        advice = f"name one phase, or give {header.option({'phase': 'COLUMN'})}"
        raise header.error(f"has no column of phases for {option('phase')}: {advice}")
    if not model:
        return find_factors(header, angles, taken)
    if angles and all(factor.form != "torus" for factor in model.factors):
        raise header.error(f"{option('angles')} was given, but the model has no angles")
    return [_like(rows.table, model, like, angles, taken) for like in model.factors]


def _given(header: Header, model: PointSchema | None, keywords: PointKeywords) -> list[Covariate]:
    named = indices(header, keywords.get("categories"))
    columns = dict.fromkeys(indices(header, keywords.get("given")) + named)
    if model:
        if columns or keywords.get("symmetry"):
            raise ValueError(
                "a layout says what is given and the symmetry, so neither can be stated"
            )
        return list(matching.match_given(header, model))
    given = [Covariate(header.title(k), k, k in named or k in header.words) for k in columns]
    if alike := [name for name, count in Counter(one.name for one in given).items() if count > 1]:
        raise header.error(f"two given columns are named {alike[0]!r}: rename one")
    return given


def _weights(
    header: Header, model: PointSchema | None, wanted: str | int | None
) -> Covariate | None:
    columns = indices(header, wanted)
    if len(columns) > 1:
        raise header.error(f"{option('weights')} takes one column")
    if columns:
        return Covariate(header.title(columns[0]), columns[0])
    return matching.match_weights(header, model) if model else None


def point_schema(
    rows: RowFilter, found: phases.CrystalMap | None, keywords: PointKeywords
) -> PointSchema:
    """Of a map, the rows of other phases are left out on the way."""
    header = rows.table.header
    layout = keywords.get("layout")
    model = PointSchema.from_json(layout) if layout else None
    given = _given(header, model, keywords)
    weights = _weights(header, model, keywords.get("weights"))
    groups = [] if is_ungrouped(keywords) else indices(header, keywords.get("groups"))
    beside = {one.column for one in (*given, weights) if one}
    beside.update(indices(header, keywords.get("ignore")))
    factors = _factors(rows, found, model, keywords, beside | set(groups))
    uses = Counter([*beside, *(k for factor in factors for k in factor.columns)])
    if twice := [k for k, count in uses.items() if count > 1]:
        raise header.error(f"{header.title(twice[0])} is given two roles")
    if model:
        name = model.symmetry
    else:
        factors, name = symmetry.with_symmetry(rows.table, factors, keywords.get("symmetry"))
    if found and not found.euler:
        wanted = keywords.get("phase")
        fitted = next((f.crystal for f in model.factors if f.crystal), None) if model else None
        is_one_phase = found.column not in beside or wanted is not None
        factors = phases.of_export(rows, found, factors, wanted, fitted, is_one_phase)
        has_rotation = any(factor.family == "rotation" for factor in factors)
        if has_rotation and not (model or keywords.get("symmetry")):
            advice = f"give {option('symmetry', 'cubic')}, or whichever is right"
            rows.table.doubt(f"it does not state its crystals' symmetry, so none is used: {advice}")
    is_settled = model or found or "direction" in header.given
    return PointSchema(
        tuple(completed(header, factor) for factor in factors),
        tuple(given),
        weights,
        name,
        header.is_named,
        header.width,
        missing=tuple(header.options.marks),
        groups=tuple(groups),
        suspects=() if is_settled else tuple(directions.triples(header, {*uses, *groups})),
    )
