"""What ``manijax inspect`` says of a saved model. It loads no JAX."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from manijax._core.text import listed

_MOST_ITEMS = 12
_MOST_CHARACTERS = 200


def kernel_notice(rows: int) -> str:
    return f"{rows:,} rows of the data, as a kernel estimate: sharing the model shares them"


def model_folder(path: Path) -> Path | None:
    """The folder of the model that a path names, if it names one."""
    folder = path.parent if path.name == "config.json" else path
    return folder if (folder / "config.json").is_file() else None


def _text(value: Any) -> str:
    """A field of a saved object, much as it would be typed. Arrays and maps are left out."""
    from manijax.store.tree import Node

    if isinstance(value, list | tuple):
        return f"({', '.join(map(_text, value))})"
    if isinstance(value, Node) and value.own:
        return f"your own {value.tag}"
    if isinstance(value, Node):
        inner = (f"{name}={text}" for name, text in _settings(value.fields).items())
        return f"{value.tag}({', '.join(inner)})"
    if isinstance(value, float):
        return f"{value:.6g}"
    return str(value) if isinstance(value, str | int | None) else ""


def _settings(fields: Mapping[str, Any]) -> dict[str, str]:
    texts = {name: _text(value) for name, value in fields.items()}
    return {name: text for name, text in texts.items() if text.strip("(), ")}


def _columns(layout: Mapping[str, Any]) -> dict[str, str]:
    """Which columns make each factor of a table's density."""
    settings = {}
    for count, factor in enumerate(layout["factors"], 1):
        units = {1: "radians", 57: "degrees"}
        said = [factor.get(key, "") for key in ("phase", "laue", "sequence")]
        said += dict.fromkeys(units.get(round(abs(n)), "") for n in factor.get("per_radian", ()))
        if factor["form"] == "quaternion":
            said.append("as x, y, z, w")
        name = f"{factor['kind']} {count}" if factor["kind"] in settings else factor["kind"]
        settings[name] = "; ".join(filter(None, [", ".join(factor["columns"]), *said]))
    return settings


def model_facts(path: Path) -> dict[str, Any]:
    """It reads the weights too, so a damaged model is refused."""
    from manijax.store import folder, migrations

    saved = folder.read(path)
    with folder.reading(path):
        # A table's density has no settings, and its parts are in its scores.
        if saved.tree.tag == "TableModel":
            settings = _columns(saved.tree.fields.get("layout") or {"factors": ()})
        else:
            settings = {} if saved.tree.own else _settings(saved.tree.fields)
        return {
            "source": str(path),
            "kind": saved.tree.tag,
            "format": saved.format,
            "manijax": saved.version,
            "settings": settings,
            "kernel_rows": saved.kernel_rows,
            "held_out_rows": migrations.held_out_rows(saved.tree),
            "photographs": saved.tree.tag in migrations.HOLDERS_OF_PHOTOGRAPHS,
            "about": saved.about,
        }


def _is_flat(value: list[Any] | dict[str, Any]) -> bool:
    items = value.values() if isinstance(value, dict) else value
    return not any(isinstance(item, dict | list) for item in items)


def _lines(value: Any, path: str = "") -> Iterator[str]:
    """JSON as lines, each led by the keys above it."""
    if isinstance(value, list) and _is_flat(value):
        yield path + listed([_text(item) for item in value], _MOST_ITEMS)
    elif isinstance(value, list):
        for item in value[:_MOST_ITEMS]:
            yield from _lines(item, path)
        if len(value) > _MOST_ITEMS:
            yield f"{path}and {len(value) - _MOST_ITEMS:,} more"
    elif isinstance(value, dict) and _is_flat(value) and len(value) <= 5:
        yield path + ", ".join(f"{key} {_text(item)}" for key, item in value.items())
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _lines(item, f"{path}{key}: ")
    else:
        yield path + _text(value)


def model_rows(facts: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """A label and a text for each line."""
    origin = f"saved by manijax {facts['manijax']} in format {facts['format']}"
    yield "kind", f"{facts['kind']}, {origin}"
    label = "columns" if facts["kind"] == "TableModel" else "settings"
    for name, text in facts["settings"].items():
        shortened = text if len(text) < _MOST_CHARACTERS else text[:_MOST_CHARACTERS] + "..."
        yield label, f"{name} = {shortened}"
    if facts["kernel_rows"]:
        yield "holds", kernel_notice(facts["kernel_rows"])
    if rows := facts["held_out_rows"]:
        yield "holds", f"{rows:,} held-out rows of the data: fit it again before you share it"
    if facts["photographs"]:
        yield "holds", "every training photograph: fit it again before you share it"
    about = facts["about"]
    if not isinstance(about, dict) or not about:
        yield "about", "it has no record of its inputs, training data or validation scores"
        return
    for key, value in about.items():
        for line in _lines(value):
            yield key.replace("_", " "), line
