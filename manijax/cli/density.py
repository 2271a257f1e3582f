"""``manijax density fit``, ``score``, ``sample`` and ``plot``."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tyro.conf import Positional

from manijax._core.text import listed, printable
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


def _uniform(model: "TableModel") -> float | None:
    """The log-density of the uniform distribution, where there is one."""
    from manijax.geometry import FiniteVolume

    return -model.space.log_volume if isinstance(model.space, FiniteVolume) else None


def _given_name(model: "TableModel", wanted: str) -> str | None:
    """The one name of the model's that a user means."""
    from manijax.data.schema import plain_name, without_unit

    def is_meant(name: str) -> bool:
        spellings = map(plain_name, (name, without_unit(name)[0]))
        return plain_name(wanted) in spellings or name == f"column_{wanted}"

    names = [wanted] if wanted in model.given else list(filter(is_meant, model.given))
    return names[0] if len(names) == 1 else None


def _given_value(model: "TableModel", name: str, text: str) -> str | float:
    categories = model.given[name]
    if categories is not None:
        if text not in categories:
            known = listed(list(categories), 20)
            raise ValueError(f"--given: the model knows no {name} {text!r}, only {known}")
        return text
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"--given: {name} takes a number, got {text!r}")
    return number


def _given(model: "TableModel", pairs: Sequence[str]) -> dict[str, Any]:
    """``--given NAME=VALUE``, by the model's own names."""
    values: dict[str, Any] = {}
    for pair in pairs:
        wanted, equals, text = (part.strip() for part in pair.partition("="))
        name = _given_name(model, wanted)
        if name is None or not equals or name in values:
            known = ", ".join(model.given) or "nothing"
            raise ValueError(
                f"--given takes NAME=VALUE, once for each name, got {pair!r}. "
                f"The model is given {known}"
            )
        values[name] = _given_value(model, name, text)
    return values


def _at(given: Mapping[str, Any]) -> str:
    from manijax.tables.encoding import describe

    return f" at {describe(given)}" if given else ""


def _show_comparison(model: "TableModel") -> None:
    from manijax.evaluation import Column, ScoreTable

    uniform = _uniform(model)
    rows = {} if uniform is None else {"uniform": {"log_prob": uniform}}
    columns = {
        "log_prob": Column("held-out log_prob", "{:.3f}"),
        "weight": Column("share", "{:.0%}"),
    }
    print()
    print(ScoreTable({**rows, **model.comparison}, columns, note=f"Higher is better; {_NATS}."))
    for note in model.notes:
        print(printable(note))


def _show_texture(model: "TableModel") -> None:
    from manijax.tables import texture_index

    usual = model.usual_given()
    density = model.density(usual)
    blurred = texture_index(density, halfwidth_deg=10)
    print(f"Texture index {blurred:.3g}{_at(usual)}, with a halfwidth of 10°; 1 is no texture.")
    print(f"Without that blur, which lets single grains count, it is {texture_index(density):.3g}.")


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
    from manijax.store.folder import read as read_saved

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
        folder.finish(model)
    _show_comparison(model)
    if [factor["kind"] for factor in read.layout["factors"]] == ["crystal"]:
        _show_texture(model)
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

    usable = ~np.isnan(scores["log_prob"])
    print(f"Scored {usable.sum():,} of {len(usable):,} rows, and wrote all to {out}")
    column = (fitted.layout or {}).get("weights")
    weights = None
    how = ""
    if column and np.nansum(scores.get("weight", 0)):
        weights = scores["weight"][usable]
        how = f" (weighted by {printable(column['name'])})"
    elif column:
        how = f" (not weighted by {printable(column['name'])})"
    mean = np.average(scores["log_prob"][usable], weights=weights)
    uniform = _uniform(fitted)
    beside = "" if uniform is None else f", where uniform is {uniform:.3f}"
    print(f"Mean log_prob {mean:.3f}{how}{beside}; {_NATS}.")
    is_rare = scores["credibility"][usable] > 0.99
    share = f"{np.average(is_rare, weights=weights):.1%}"
    if weights is not None:
        share += " by weight"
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
        given: NAME=VALUE for what the model is given. The rest are drawn as they were in training.
        seed: The same seed gives the same samples.
        overwrite: Replace the output file if it exists.
    """
    from manijax import tables

    with outputs.writing(out, inputs=[model], overwrite=overwrite):
        fitted = _load(model)
        tables.sample_file(fitted, out, count, _given(fitted, given), seed)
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
        table: The rows to draw. By default, some of those in the model's kernel estimate.
        out: The image file to write, such as figure.png or figure.pdf.
        given: NAME=VALUE for what the model is given. The rest take their most usual value.
        angles: The table's columns of the model's angles, if they have other names there.
        phase: The map's phase to draw, if not the model's.
        overwrite: Replace the output file if it exists.
    """
    from manijax import tables

    outputs.image_format(out)
    with outputs.writing(out, inputs=[model, table], overwrite=overwrite):
        fitted = _load(model)
        options = {"angles": angles, "phase": phase, **asdict(reading)}
        drawing = tables.plot_model(fitted, table, _given(fitted, given), **options)
        outputs.save_figure(out, drawing.figure)
        print(f"Drew the density{_at(drawing.given)}, with {drawing.rows:,} rows, in {out}")
        if table is None and not drawing.rows:
            print("To draw rows over it, name a table after the model.")
        if len(given) < len(drawing.given):
            print("Choose other values with --given NAME=VALUE.")
