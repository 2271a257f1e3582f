"""The table in which a model stands beside the simple methods, on validation data."""

from collections.abc import Mapping
from typing import Any

from rich.console import Group
from rich.table import Column, Table
from rich.text import Text

from manijax.forecast.blend import PARTS

_COLUMNS = {
    "rotation_deg": ("rotation", "{:.3g}°"),
    "position_m": ("position", "{:.3g} m"),
    "log_likelihood": ("log-likelihood", "{:.2f}"),
}


def table(
    rows: Mapping[str, Mapping[str, float]], columns: Mapping[str, tuple[str, str]], title: str
) -> Table:
    """``columns`` has a heading and a format for each key. Those that no row has are left out."""
    shown = {key: spec for key, spec in columns.items() if any(key in r for r in rows.values())}
    headings = (Column(heading, justify="right") for heading, _ in shown.values())
    result = Table(Column("", overflow="fold"), *headings, title=title, box=None)
    for name, row in rows.items():
        cells = (form.format(row[key]) if key in row else "" for key, (_, form) in shown.items())
        result.add_row(Text(name), *cells)
    return result


def spaced_out(rows: Mapping[str, Any]) -> dict[str, Any]:
    return {name.replace("_", " "): row for name, row in rows.items()}


def comparison(about: Mapping[str, Any]) -> Group:
    """From a forecaster's ``about``."""
    title = f"Mean validation error, {about['horizon_s']:.3g} s ahead"
    lines = [f"Validated on {about['validated_on']}.", f"It reads {'; '.join(about['inputs'])}."]
    for block, shares in about["blend"].items():
        used = {name: shares[name] for name in PARTS if shares.get(name, 0) >= 0.005}
        named = (f"{share:.0%} {name}" for name, share in spaced_out(used).items())
        lines.append(f"Its {block} is {', '.join(named)}.")
    lines.append(about["verdict"])
    return Group(table(spaced_out(about["validation"]), _COLUMNS, title), *map(Text, lines))
