"""Where a plot is drawn: on a new figure, or on the figure or subfigure that it is given."""

from typing import Any

from matplotlib.figure import Figure


def new_axes(figure: Any, title: str, projection: str | None = None) -> tuple[Any, Any]:
    figure = figure or Figure(figsize=(6, 4), dpi=100, layout="constrained")
    axes = figure.add_subplot(projection=projection)
    axes.set_title(title, fontsize=10)
    if projection == "mollweide":
        axes.set(xticklabels=[], yticklabels=[])
        axes.grid(alpha=0.3)
    return figure, axes
