"""A table's schema of points, from the keywords of `read_points` or from a model's own."""

from collections import Counter
from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from manijax._core.errors import option
from manijax.data.points import checks, covariates, phases, symmetry
from manijax.data.points.crystals import SYSTEMS, is_laue_class
from manijax.data.points.row_filter import RowFilter
from manijax.data.schema import Header
from manijax.data.schema.factors import completed, find_factors
from manijax.data.schema.layout import Covariate, Factor, Json, PointSchema
from manijax.data.schema.matching import match_column, match_factor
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


def expects_crystals(keywords: PointKeywords) -> bool:
    """Whether the user or the model says that the rows are crystals, which have phases."""
    if layout := keywords.get("layout"):
        return any(factor.laue or factor.phase for factor in PointSchema.from_json(layout).factors)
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


def _given(table: Table, model: PointSchema | None, keywords: PointKeywords) -> list[Covariate]:
    header = table.header
    named = indices(header, keywords.get("categories"))
    columns = dict.fromkeys(indices(header, keywords.get("given")) + named)
    if model and (columns or keywords.get("symmetry")):
        raise ValueError("a layout says what is given and the symmetry, so neither can be stated")
    for k in sorted(header.words & columns.keys() - set(named)):
        covariates.check_words(table, k)
    given = [Covariate(header.title(k), k, k in named or k in header.words) for k in columns]
    if alike := [name for name, count in Counter(one.name for one in given).items() if count > 1]:
        raise header.error(f"two given columns are named {alike[0]!r}: rename one")
    for like in model.given if model else ():
        if not (model and (found := match_column(header, model, like))):
            raise header.error(f"has no column {like.name!r}, which the model is given")
        given.append(found)
    return given


def _weights(header: Header, model: PointSchema | None, wanted: Names | None) -> Covariate | None:
    columns = indices(header, wanted)
    if len(columns) > 1:
        raise header.error(f"{option('weights')} takes one column")
    if columns:
        return Covariate(header.title(columns[0]), columns[0])
    return match_column(header, model, model.weights) if model and model.weights else None


def _own_factors(table: Table, angles: Sequence[int], taken: set[int]) -> list[Factor]:
    """Less a factor that nobody asked for and that never varies, such as one station's place."""
    factors = find_factors(table.header, angles, taken)
    checks.refuse_unused_directions(table, {*taken, *(k for f in factors for k in f.columns)})
    for factor in list(factors):
        is_optional = factor.is_inferred and len(factors) > 1
        if is_optional and len(np.unique(checks.sample(table, factor.columns), axis=0)) == 1:
            table.repair(f"left out the {factor.kind}, which is the same in every row")
            factors.remove(factor)
    return factors


def point_schema(
    rows: RowFilter, found: phases.CrystalMap | None, groups: Sequence[int], keywords: PointKeywords
) -> PointSchema:
    """Of a map, the rows of other phases are left out on the way."""
    table = rows.table
    header = table.header
    layout = keywords.get("layout")
    model = PointSchema.from_json(layout) if layout else None
    given = _given(table, model, keywords)
    weights = _weights(header, model, keywords.get("weights"))
    angles = indices(header, keywords.get("angles"))
    beside = {one.column for one in (*given, weights) if one}
    beside.update(indices(header, keywords.get("ignore")))
    taken = {*beside, *groups}

    if model and angles and all(like.form != "torus" for like in model.factors):
        raise header.error(f"{option('angles')} was given, but the model has no angles")
    # A .ctf or .ang file says what its angles are, whatever those of a model's table were.
    if model and not (found and found.phases[0].laue):
        factors = [match_factor(header, model, like, angles, taken) for like in model.factors]
    else:
        factors = _own_factors(table, angles, taken)
    if model and [f.family for f in factors] != [like.family for like in model.factors]:
        kinds = " and ".join(like.kind for like in model.factors)
        raise header.error(f"holds crystals, but the model is of: {kinds}")
    uses = Counter([*beside, *(k for factor in factors for k in factor.columns)])
    if twice := [k for k, count in uses.items() if count > 1]:
        raise header.error(f"{header.title(twice[0])} is given two roles")

    fitted = next((f for f in model.factors if f.family == "rotation"), None) if model else None
    phase = phases.keep_phase(rows, found, keywords.get("phase"), fitted, beside)
    if model:
        name = model.symmetry
    else:
        factors, name = symmetry.with_symmetry(table, factors, phase, keywords.get("symmetry"))
    factors = [symmetry.as_crystal(table, factor, name, phase, fitted) for factor in factors]
    return PointSchema(
        tuple(completed(header, factor) for factor in factors),
        tuple(given),
        weights,
        name,
        header.is_named,
        header.width,
        tuple(header.options.marks),
    )
