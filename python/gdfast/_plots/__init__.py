"""Pictures of a run. Each function draws on the axes given, or on new ones, and returns them."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gdfast._inputs.scalars import check_choice
from gdfast._plots.curves import draw_losses, draw_sweep
from gdfast._plots.paths import draw_path
from gdfast._problem import Problem
from gdfast._sources.base import InMemory, spread_rows
from gdfast._training.driver import Ending
from gdfast._training.validation import objectives, read_rows
from gdfast._types import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from gdfast._minimize.function import Function
    from gdfast._minimize.result import Result
    from gdfast._model import Model
    from gdfast._sweep import Sweep

_KINDS = ("auto", "loss", "path")
#: Contours take thousands of passes, so they are drawn from a sample of a larger table.
_MOST_ROWS = 50_000
#: A path that blew up is followed to this many times its first step, or that would vanish.
_MOST_GROWTH = 100.0


def plot_model(
    model: "Model", ax: "Axes | None", *, kind: str, data: Any, label: str | None
) -> "Axes":
    if check_choice("kind", kind, _KINDS) == "loss" and data is not None:
        raise ValueError("kind='loss' draws the history and would ignore data; leave that out")
    if data is None and kind != "path":
        return draw_losses(_axes(ax), model._ending, label)
    schema, settings = model._schema, model._settings
    names = [
        f"coef of {name}" if schema.feature_names else "coef" if schema.columns == 1 else name
        for name in (schema.feature_names or ("coef[0]", "coef[1]"))[: min(schema.columns, 2)]
    ] + ["intercept"] * settings.fit_intercept
    count = schema.outputs * (schema.columns + settings.fit_intercept)
    _require_few(count)
    if data is None:
        raise ValueError("a Model keeps no data, so kind='path' needs data=(X, y)")
    if schema.outputs == 2:
        names = ["coef[0]", "coef[1]"]
    source = InMemory(model._bind(read_rows("data", data, schema, model.loss))).sample(_MOST_ROWS)
    problem = Problem(source, model.loss, schema.outputs, settings.l1, settings.l2)
    moving = count // schema.outputs

    def heights(points: Array) -> Array:
        weights = np.zeros((len(points), schema.outputs, schema.columns + 1))
        weights[..., :moving] = points.reshape(len(points), schema.outputs, moving)
        return objectives(problem, weights)

    path = _path(model._ending)[..., :moving].reshape(-1, count)
    return draw_path(_axes(ax), path, heights, names, label)


def plot_result(result: "Result", ax: "Axes | None", kind: str, label: str | None) -> "Axes":
    function, count = result._function, np.size(result.x)
    if check_choice("kind", kind, _KINDS) == "loss" or (kind == "auto" and function is None):
        return draw_losses(_axes(ax), result._ending, label)
    _require_few(count)
    if function is None:
        raise ValueError("a result that was pickled has no function to draw; use kind='loss'")
    sample = replace(function, data=function.take(spread_rows(function.rows, _MOST_ROWS)))
    heights = partial(np.apply_along_axis, partial(_height, sample), 1)
    names = ["x"] if count == 1 else ["x[0]", "x[1]"]
    return draw_path(_axes(ax), _path(result._ending).reshape(-1, count), heights, names, label)


def plot_sweep(sweep: "Sweep", ax: "Axes | None") -> "Axes":
    endings = [model._ending for model in sweep]
    best = None if sweep._advice else sweep._best_index()
    return draw_sweep(_axes(ax), sweep.learning_rates, endings, best)


def _axes(ax: "Axes | None") -> "Axes":
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("plots need matplotlib: pip install 'gdfast[plot]'") from error
    return pyplot.subplots(layout="constrained")[1]


def _require_few(count: int) -> None:
    if count > 2:
        raise ValueError(
            f"a path can be drawn for one or two weights, and this run has {count:,}; "
            "use kind='loss'"
        )


def _path(ending: Ending) -> Array:
    """The weights at the start, if they are known, and after each epoch up to the one kept."""
    start = [] if ending.origin is None else [ending.origin[None]]
    path = np.concatenate([*start, ending.log.get("weights", ending.final.weights[None])])
    if ending.reason == "diverged" and len(path) > 1:
        distances = np.abs(path - path[0]).max(axis=(1, 2))
        path = path[np.logical_and.accumulate(~(distances / _MOST_GROWTH > distances[1]))]
    kept = np.flatnonzero((path == ending.final.weights).all(axis=(1, 2)))
    return path[: kept[0] + 1] if ending.last and len(kept) else path


def _height(function: "Function", point: Array) -> float:
    try:
        return function.value(point)
    except (ValueError, TypeError, ZeroDivisionError):  # the margins may leave its domain
        return np.nan
