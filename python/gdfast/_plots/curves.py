"""The loss by epoch."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gdfast._plots.style import as_label, drawable, finish
from gdfast._training.driver import Ending
from gdfast._types import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

#: Losses that span more than this ratio get a logarithmic axis.
_WIDE_SPAN = 20.0
_MOST_MARKERS = 30


def draw_losses(ax: "Axes", ending: Ending, label: str | None) -> "Axes":
    losses, validation = ending.log.get("loss", np.zeros(0)), ending.log.get("validation_loss")
    name = None if label is None else as_label(label)
    line = _curve(ax, losses, label=name or (None if validation is None else "training"))
    if validation is not None:
        prefix, color = (f"{name}, ", line.get_color()) if name else ("", None)
        held_out = _curve(ax, validation, label=f"{prefix}validation", color=color, linestyle="--")
        if ending.last and np.isfinite(validation).any():
            best = int(np.nanargmin(validation))
            text = f"{prefix}best epoch ({best + 1:,})"
            ax.plot(best + 1, validation[best], "o", color=held_out.get_color(), label=text)
    _choose_scale(ax, [np.asarray(each.get_ydata(), dtype=float) for each in ax.lines])
    return finish(ax, "epoch", "loss")


def draw_sweep(
    ax: "Axes", rates: Sequence[float], endings: Sequence[Ending], best: int | None
) -> "Axes":
    from matplotlib import colormaps

    field = "validation_loss" if any("validation_loss" in e.log for e in endings) else "loss"
    curves = [drawable(ending.log.get(field, np.zeros(0))) for ending in endings]
    sound = [c for c, ending in zip(curves, endings, strict=True) if ending.reason != "diverged"]
    # The runs that blew up leave by the top, or they would flatten the rest.
    ceiling = _frame(ax, sound or curves)
    shades = colormaps["viridis"](np.linspace(0.0, 0.85, len(rates)))
    for shade, index in zip(shades, np.argsort(rates).tolist(), strict=True):
        curve, name = curves[index], f"{rates[index]:.3g}"
        if endings[index].reason != "diverged":
            name, width = (f"{name} (best)", 3.0) if index == best else (name, 1.5)
            _curve(ax, curve, label=name, color=shade, linewidth=width)
            continue
        # From its last epoch inside the frame, straight to a cross on the edge.
        inside = np.flatnonzero(curve <= ceiling)
        last = inside[-1] if len(inside) else -1
        shown = curve if 0 <= last == len(curve) - 1 else np.append(curve[: last + 1], ceiling)
        line = _curve(ax, np.fmin(shown, ceiling), label=f"{name} (diverged)", color="tab:red")
        line.set(linestyle=":", marker="X", markersize=9, markevery=[-1], clip_on=False)
    return finish(
        ax, "epoch", field.replace("_", " "), title="learning rate", loc="upper right", ncols=2
    )


def _curve(ax: "Axes", losses: Array, **style: Any) -> "Line2D":
    if ax.get_xscale() == "linear":
        ax.locator_params(axis="x", integer=True)
    marker = "." if len(losses) <= _MOST_MARKERS else ""
    return ax.plot(np.arange(1, len(losses) + 1), drawable(losses), marker=marker, **style)[0]


def _choose_scale(ax: "Axes", curves: Sequence[Array]) -> None:
    values = np.concatenate(curves)
    # An exact fit ends on a loss of 0, which a logarithmic axis shows as a drop off its bottom.
    positive = values[values > 0.0]
    is_wide = len(positive) > 0 and positive.max() > _WIDE_SPAN * positive.min()
    if (values < 0.0).any():
        ax.set_yscale("linear")
    elif is_wide:
        ax.set_yscale("log")


def _frame(ax: "Axes", curves: Sequence[Array]) -> float:
    """Fits the vertical axis to the curves, with room above them. Returns its top."""
    _choose_scale(ax, curves)
    values = np.concatenate(curves)
    is_log = ax.get_yscale() == "log"
    values = np.log(values[values > 0.0]) if is_log else values[np.isfinite(values)]
    low, high = (values.min(), values.max()) if len(values) else (0.0, 1.0)
    span = high - low or abs(high) or 1.0
    limits = np.array([low - 0.05 * span, high + 0.4 * span])
    bottom, top = np.exp(limits) if is_log else limits
    return ax.set_ylim(bottom, top)[1]
