"""``manijax density fit``, ``score``, ``sample`` and ``plot``."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tyro.conf import Positional

from manijax.cli import outputs
from manijax.cli.inspect import show_points
from manijax.cli.model_report import kernel_notice
from manijax.cli.models import claim, load_as
from manijax.cli.reading import AS_NAMED, AS_WRITTEN, PointFlags, ReadingFlags

if TYPE_CHECKING:
    from manijax.tables import TableModel

_NATS = "in nats, with angles in radians, a sphere's area 4π and the rotations' volume π²"


def _load(path: Path) -> "TableModel":
    from manijax.tables import TableModel

    return load_as(TableModel, path, "manijax density fit")


def _uniform(layout: Mapping[str, Any]) -> float:
    """The log-density of the uniform distribution."""
    volumes = {"rotation": math.pi**2, "crystal": math.pi**2}
    return -sum(
        len(factor["columns"]) * math.log(2 * math.pi)
        if factor["kind"] == "angles"
        else math.log(volumes.get(factor["kind"], 4 * math.pi))
        for factor in layout["factors"]
    )


def _values(model: "TableModel", pairs: Sequence[str]) -> dict[str, Any]:
    """``--given NAME=VALUE``, by the model's own names."""
    from manijax.data.schema import plain_name, without_unit

    values: dict[str, Any] = {}
    for pair in pairs:
        wanted, equals, value = (part.strip() for part in pair.partition("="))
        names = [name for name in model.given if name == wanted] or [
            name
            for name in model.given
            if plain_name(wanted) in map(plain_name, (name, without_unit(name)[0]))
            or name == f"column_{wanted}"
        ]
        if len(names) != 1 or not equals or names[0] in values:
            known = ", ".join(model.given) or "nothing"
            cause = f"--given takes NAME=VALUE, once for each name, got {pair!r}"
            raise ValueError(f"{cause}. The model is given {known}")
        if (categories := model.given[names[0]]) is not None:
            if value not in categories:
                known = ", ".join(categories[:20]) + ", ..." * (len(categories) > 20)
                raise ValueError(f"--given: the model knows no {names[0]} {value!r}, only {known}")
            values[names[0]] = value
            continue
        try:
            values[names[0]] = float(value)
        except ValueError:
            values[names[0]] = math.nan
        if not math.isfinite(values[names[0]]):
            raise ValueError(f"--given: {names[0]} takes a number, got {value!r}")
    return values


def _spelled(values: Mapping[str, Any]) -> str:
    from manijax._core.text import printable

    pairs = (f"{k} = {v if isinstance(v, str) else f'{v:.4g}'}" for k, v in values.items())
    return printable(", ".join(pairs))


def fit(
    table: Positional[Path],
    out: Path,
    seed: int = 0,
    overwrite: bool = False,
    points: PointFlags = AS_NAMED,
    reading: ReadingFlags = AS_WRITTEN,
) -> None:
    """Fit a density to the places, directions, rotations or angles in a table or an EBSD map.

    For example: manijax density fit torsions.csv --angles phi psi --given residue --out model

    Args:
        table: A table, or a .ctf or .ang map. The space follows from the columns' names.
        out: The folder to save the model in.
        seed: The same seed gives the same model.
        overwrite: Replace a model that is already in the folder.
    """
    from manijax import data, tables
    from manijax._core.text import printable
    from manijax.store.folder import read as read_saved
    from manijax.tables.files import rows_near

    with claim(out, overwrite) as folder:
        read = data.read_points(table, **asdict(points), **asdict(reading))
        show_points(read)
        model = tables.fit(
            read.points,
            read.space,
            given=read.given or None,
            weights=read.weights,
            groups=read.groups,
            symmetry=read.symmetry,
            layout=read.layout,
            seed=seed,
        )
        folder.save(model)
    width = max(map(len, [*model.comparison, "uniform"]))
    print(f"\n  {'method':{width}}  held-out log_prob  share")
    print(f"  {'uniform':{width}}  {_uniform(read.layout):17.3f}")
    for method, found in model.comparison.items():
        print(f"  {method:{width}}  {found['log_prob']:17.3f}  {found['weight']:5.0%}")
    print(f"Higher is better; {_NATS}.")
    for note in model.notes:
        print(printable(note))
    if [factor["kind"] for factor in read.layout["factors"]] == ["crystal"]:
        usual, _ = rows_near(read.given, {}, len(read))
        density, where = model.density(usual or None), f" at {_spelled(usual)}" * bool(usual)
        sharp, blurred = (tables.texture_index(density, halfwidth_deg=h) for h in (0, 10))
        print(f"Texture index {blurred:.3g}{where}, with a halfwidth of 10°; 1 is no texture.")
        print(f"Without that blur, which lets single grains count, it is {sharp:.3g}.")
    if rows := read_saved(out).kernel_rows:
        print(f"The model holds {kernel_notice(rows)}.")
    print(f"Saved {out}")


def score(
    model: Positional[Path],
    table: Positional[Path],
    out: Path,
    angles: tuple[str, ...] = (),
    phase: str | None = None,
    overwrite: bool = False,
    reading: ReadingFlags = AS_WRITTEN,
) -> None:
    """Write a table again, with each row's log_prob and credibility. Near 1 is an outlier.

    For example: manijax density score model new.csv --out scores.csv

    Args:
        model: A folder from `manijax density fit`.
        table: A table or a map. It is read as the model's was, unless it says otherwise.
        out: The CSV file to write. Rotations also get mud, the multiple of the uniform density.
        angles: The columns of the model's angles, if they have other names here.
        phase: The map's phase to score, if not the model's.
        overwrite: Replace the output file if it exists.
    """
    from manijax import tables

    with outputs.writing(out, inputs=[model, table], overwrite=overwrite):
        fitted = _load(model)
        options = {"angles": angles, "phase": phase, **asdict(reading)}
        _summarise(fitted, tables.score_file(fitted, table, out, **options), out)


def _summarise(fitted: "TableModel", scores: Mapping[str, Any], out: Path) -> None:
    import numpy as np

    from manijax._core.text import printable

    usable = ~np.isnan(scores["log_prob"])
    print(f"Scored {usable.sum():,} of {len(usable):,} rows, and wrote all to {out}")
    layout, weights, how = fitted.layout or {}, None, ""
    if column := layout.get("weights"):
        weights = scores["weight"][usable] if np.nansum(scores.get("weight", 0)) else None
        how = f" ({'not ' * (weights is None)}weighted by {printable(column['name'])})"
    mean = np.average(scores["log_prob"][usable], weights=weights)
    print(f"Mean log_prob {mean:.3f}{how}, where uniform is {_uniform(layout):.3f}; {_NATS}.")
    is_rare = scores["credibility"][usable] > 0.99
    share = f"{np.average(is_rare, weights=weights):.1%}{' by weight' * (weights is not None)}"
    rare = f"{is_rare.sum():,} row(s) ({share}) have a credibility above 0.99"
    print(f"{rare}; about 1% of ordinary rows do.")


def sample(
    model: Positional[Path],
    out: Path,
    count: int = 1000,
    given: tuple[str, ...] = (),
    seed: int = 0,
    overwrite: bool = False,
) -> None:
    """Draw samples, and write them in the columns and units of the model's table.

    For example: manijax density sample model --count 500 --given residue=GLY --out samples.csv

    Args:
        model: A folder from `manijax density fit`.
        out: The CSV file to write.
        count: How many to draw.
        given: NAME=VALUE for what the model is given. The rest are drawn from its training rows.
        seed: The same seed gives the same samples.
        overwrite: Replace the output file if it exists.
    """
    from manijax import tables

    with outputs.writing(out, inputs=[model], overwrite=overwrite):
        fitted = _load(model)
        tables.sample_file(fitted, out, count, _values(fitted, given), seed)
        print(f"Wrote {count:,} samples to {out}")


def plot(
    model: Positional[Path],
    table: Positional[Path | None] = None,
    *,
    out: Path,
    given: tuple[str, ...] = (),
    angles: tuple[str, ...] = (),
    phase: str | None = None,
    overwrite: bool = False,
    reading: ReadingFlags = AS_WRITTEN,
) -> None:
    """Draw a density, with the data over it: a map, a rose, Ramachandran plots or pole figures.

    For example: manijax density plot model --given residue=GLY --out figure.png

    Args:
        model: A folder from `manijax density fit`.
        table: The rows to draw. By default, some of those that the model was fitted to.
        out: The image file to write, such as figure.png or figure.pdf.
        given: NAME=VALUE for what the model is given. The rest take their most usual value.
        angles: The table's columns of the model's angles, if they have other names there.
        phase: The map's phase to draw, if not the model's.
        overwrite: Replace the output file if it exists.
    """
    import numpy as np

    from manijax import data
    from manijax import plot as figures
    from manijax.tables.files import as_drawn, layout_of, rows_near

    outputs.image_format(out)
    with outputs.writing(out, inputs=[model, table], overwrite=overwrite):
        fitted = _load(model)
        layout, (points, context) = layout_of(fitted), fitted.examples
        weights = None
        if table is not None:
            read = data.read_points(
                table, layout=layout, angles=angles, phase=phase, **asdict(reading)
            )
            points, context, weights = read.points, read.given, read.weights
        values, near = rows_near(context or {}, _values(fitted, given), len(points))
        title = _spelled(values)
        # The model's own examples were drawn by weight already.
        weights = np.ones(len(points)) if weights is None or not weights.any() else weights
        density, points, weights = as_drawn(
            fitted.density(values or None), points[near], weights[near], layout
        )
        figure = figures.table_density(
            density,
            points,
            weights=weights,
            factors=layout["factors"],
            symmetry=fitted.symmetry,
            title=title or None,
        )
        outputs.save_figure(out, figure)
        where = f" at {title}" * bool(title)
        print(f"Drew the density{where}, with {near.sum():,} rows, in {out}")
        if len(given) < len(values):
            print("Choose other values with --given NAME=VALUE.")
