"""The errors and warnings that are gdfast's own."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class DivergenceError(ArithmeticError):
    """The run blew up. ``result`` holds it, history included."""

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


class ConvergenceWarning(UserWarning):
    """The run ended short of the optimum, though no limit of the user's stopped it."""


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the user's line, however deep inside gdfast the call is."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "gdfast":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Says which set of rows an error is about, such as a chunk. Rows count from its start."""
    try:
        yield
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"in {name}, {error}") from error
