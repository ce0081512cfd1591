"""What the plots share."""

from typing import TYPE_CHECKING, Any

import numpy as np

from gdfast._types import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: Beyond this, matplotlib's own arithmetic on limits and ticks overflows.
_LARGEST = 1e100


def drawable(values: Array) -> Array:
    return np.where(np.abs(values) < _LARGEST, values, np.nan)


def as_label(text: object) -> str:
    """A legend would leave out a label that starts with an underscore."""
    return f"\N{ZERO WIDTH SPACE}{text}" if str(text).startswith("_") else str(text)


def finish(ax: "Axes", xlabel: str, ylabel: str, **legend: Any) -> "Axes":
    """Names are the user's text, so a dollar sign in one starts no formula."""
    ax.set_xlabel(xlabel, parse_math=False)
    ax.set_ylabel(ylabel, parse_math=False)
    if ax.get_legend_handles_labels()[0]:
        for text in ax.legend(fontsize="small", **{"loc": "best", **legend}).get_texts():
            text.set_parse_math(False)
    return ax
