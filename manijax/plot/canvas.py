"""Where a plot is drawn: on a new figure, or on the figure or subfigure that it is given."""

import re
from typing import Any

from matplotlib.figure import Figure
from matplotlib.mathtext import MathTextParser

# As in Markdown, a formula's dollar signs hug it, and the last is not the start of a price.
_FORMULAS = re.compile(r"(?:\\\$|[^$]|\$(?![\s$])[^$]+(?<!\s)\$(?!\d))*+")


def is_formula(title: str) -> bool:
    """Whether any dollar signs are meant as mathtext. A label such as "$5 to $9" stays as it is."""
    if "$" not in title or not _FORMULAS.fullmatch(title):
        return False
    try:
        for line in title.split("\n"):
            MathTextParser("path").parse(line)
    except ValueError:
        return False
    return True


def new_axes(figure: Any, title: str, projection: str | None = None) -> tuple[Any, Any]:
    figure = figure or Figure(figsize=(6, 4), dpi=100, layout="constrained")
    axes = figure.add_subplot(projection=projection)
    axes.set_title(title, fontsize=10, parse_math=is_formula(title))
    if projection == "mollweide":
        axes.set(xticklabels=[], yticklabels=[])
        axes.grid(alpha=0.3)
    return figure, axes
