"""Sampled backbones, and their statistics beside the real chains'."""

from collections.abc import Mapping

import numpy as np
from jaxtyping import Bool, Float
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from experiments.backbones.chains import frames, helix_lengths

Angles = Float[np.ndarray, "chains residues 2"]
Mask = Bool[np.ndarray, "chains residues"]
_SHOWN = 5


def statistics(angles: Mapping[str, Angles], mask: Mask) -> Figure:
    """A Ramachandran plot for each source of angles, and the lengths of their helices."""
    figure = Figure(figsize=(3.3 * len(angles) + 4, 3.4), layout="constrained")
    *plots, lengths = figure.subplots(1, len(angles) + 1)
    edges = np.linspace(-180, 180, 73)
    for axes, (name, own) in zip(plots, angles.items()):
        colours = LogNorm(1, mask.sum() / 20)
        axes.hist2d(*np.degrees(own[mask]).T, edges, norm=colours, cmap="Blues")
        ticks = range(-180, 181, 90)
        axes.set(title=name, xlabel="φ (°)", ylabel="ψ (°)", aspect=1, xticks=ticks, yticks=ticks)
        bins = np.arange(4, 43, 2)
        counts = np.histogram(np.minimum(helix_lengths(own, mask), 41), bins)[0]
        lengths.stairs(counts, bins, label=name, lw=2 if name == "real" else 1.2)
    lengths.set(xlabel="residues in a helix (last bar: 40+)", ylabel="helices")
    lengths.legend()
    return figure


def backbones(angles: Mapping[str, Angles], mask: Mask) -> Figure:
    """The CA atoms of a few chains, each in the plane of its greatest extent."""
    chosen = np.argsort(mask.sum(1), stable=True)[np.linspace(0, len(mask) - 1, _SHOWN, dtype=int)]
    figure = Figure(figsize=(2.4 * _SHOWN, 2 * len(angles)), layout="constrained")
    grid = figure.subplots(len(angles), _SHOWN, squeeze=False)
    for row, (name, own) in zip(grid, angles.items()):
        atoms = np.asarray(frames(np.nan_to_num(own[chosen])))[:, :, 0, :3, 3]
        for axes, trace, real in zip(row, atoms, mask[chosen]):
            centred = trace[real] - trace[real].mean(0)
            flat = centred @ np.linalg.svd(centred, full_matrices=False)[2][:2].T
            axes.plot(*flat.T, c="0.4", lw=1)
            axes.scatter(*flat.T, c=np.arange(len(flat)), s=8, cmap="viridis", zorder=2)
            axes.set_aspect(1, "datalim")
            axes.set(xticks=[], yticks=[], xlabel=f"{np.ptp(flat[:, 0]):.0f} Å long")
        row[0].set_ylabel(name)
    for axes, real in zip(grid[0], mask[chosen]):
        axes.set_title(f"{real.sum()} residues", fontsize=10)
    return figure
