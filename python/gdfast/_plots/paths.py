"""The way that one or two weights took, over the loss's curve or contours."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from gdfast._plots.style import as_label, drawable, finish
from gdfast._types import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: From points, a row each, to the loss at each.
Heights = Callable[[Array], Array]

_GROUND, _PATH = "gdfast-ground", "gdfast-path"
_CURVE_POINTS, _GRID_SIDE, _CONTOURS = 400, 100, 12
_MARGIN, _MOST_WIDENINGS = 0.2, 3
#: A longer path is drawn through its first points, which are far apart, and a thinned rest.
_MOST_POINTS = 2000


def draw_path(
    ax: "Axes", path: Array, heights: Heights, names: Sequence[str], label: str | None
) -> "Axes":
    """`path` has a row for each point. The ground is redrawn to hold earlier paths as well."""
    path = _thinned(path[np.isfinite(drawable(path)).all(axis=1)])
    is_curve = path.shape[1] == 1
    for artist in [*ax.lines, *ax.collections]:
        if artist.get_gid() == _GROUND:
            artist.remove()
    with np.errstate(all="ignore"):
        points = np.column_stack([path, drawable(heights(path))]) if is_curve else path
        _trace(ax, points[np.isfinite(points).all(axis=1)], label)
        paths = [np.asarray(line.get_xydata()) for line in ax.lines if line.get_gid() == _PATH]
        xs, ys = np.concatenate(paths).T
        if is_curve:
            _draw_curve(ax, xs, ys, heights)
        else:
            _draw_contours(ax, xs, ys, heights)
    return finish(ax, names[0], "loss" if is_curve else names[1])


def _thinned(path: Array) -> Array:
    if len(path) <= _MOST_POINTS:
        return path
    kept: Array = path[np.unique(np.geomspace(1, len(path), _MOST_POINTS).round().astype(int)) - 1]
    return kept


def _trace(ax: "Axes", points: Array, label: str | None) -> None:
    """From a hollow circle to a star."""
    name = None if label is None else as_label(label)
    (line,) = ax.plot(*points.T, ".-", linewidth=1.0, markersize=4, gid=_PATH, label=name)
    color = line.get_color()
    ax.plot(*points[:1].T, "o", color=color, markerfacecolor="white", markersize=7)
    ax.plot(*points[-1:].T, "*", color=color, markeredgecolor="black", markersize=13, zorder=3)


def _draw_curve(ax: "Axes", xs: Array, ys: Array, heights: Heights) -> None:
    grid = _around(xs, _CURVE_POINTS)
    curve = drawable(heights(grid[:, None]))
    for _ in range(_MOST_WIDENINGS):  # show the bottom that a slow run fell short of
        lowest = np.nan_to_num(curve, nan=np.inf).argmin()
        if 0 < lowest < len(grid) - 1:
            break
        grid = 2.0 * grid - grid[-1 - lowest]
        curve = drawable(heights(grid[:, None]))
    # Steep walls in the margins must not flatten the part that the paths cross.
    crossed = np.append(curve[(grid >= xs.min()) & (grid <= xs.max())], ys)
    low, high = np.nanmin(np.append(curve, ys)), np.nanmax(crossed)
    curve[curve > high + 0.3 * (high - low or np.inf)] = np.nan
    ax.plot(grid, curve, color="0.6", linewidth=2.0, zorder=1, gid=_GROUND)


def _draw_contours(ax: "Axes", xs: Array, ys: Array, heights: Heights) -> None:
    grid = np.meshgrid(_around(xs, _GRID_SIDE), _around(ys, _GRID_SIDE))
    surface = drawable(heights(np.column_stack([axis.ravel() for axis in grid])))
    # Each ring adds a growing share of the area, so valleys and walls both get some.
    shares = np.linspace(0.06, 0.97, _CONTOURS) ** 2
    finite = surface[np.isfinite(surface)]
    levels = np.unique(np.quantile(finite, shares)) if len(finite) else finite
    if len(levels) > 1:
        rings = ax.contour(
            *grid, surface.reshape(grid[0].shape), levels, colors="0.7", linewidths=0.8, zorder=1
        )
        rings.set(gid=_GROUND, linestyle="solid")


def _around(values: Array, count: int) -> Array:
    low, high = values.min(), values.max()
    margin = _MARGIN * (high - low or abs(high) or 1.0)
    return np.linspace(low - margin, high + margin, count)
