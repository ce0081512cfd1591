"""Checks of single numbers and names."""

import math
from collections.abc import Collection
from numbers import Integral, Real

import numpy as np


def check_number(
    name: str,
    value: object,
    *,
    above: float = -math.inf,
    below: float = math.inf,
    at_least: float = -math.inf,
    at_most: float = math.inf,
) -> float:
    if isinstance(value, bool) or not isinstance(value, (float, Real)):
        raise TypeError(f"{name} must be a number, not {value!r}")
    number = float(value)
    if not (above < number < below and at_least <= number <= at_most):
        bounds = {"above": above, "at least": at_least, "below": below, "at most": at_most}
        wanted = " and ".join(f"{word} {b:g}" for word, b in bounds.items() if math.isfinite(b))
        raise ValueError(f"{name} must be a finite number {wanted}, not {value}")
    return number


def check_count(name: str, value: object, *, at_least: int = 1, at_most: int = 2**48) -> int:
    if isinstance(value, float) and value.is_integer():  # as in epochs=1e4
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, (int, Integral)):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if not at_least <= int(value) <= at_most:
        raise ValueError(f"{name} must be from {at_least} to {at_most:,}, not {value}")
    return int(value)


def check_flag(name: str, value: object) -> bool:
    if not isinstance(value, (bool, np.bool_)):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def check_choice(name: str, value: object, choices: Collection[str]) -> str:
    if isinstance(value, str) and value in choices:
        return value
    error = ValueError if isinstance(value, str) else TypeError
    listed = ", ".join(map(repr, choices))
    raise error(f"{name} must be one of {listed}, not {value!r}.{suggestion(str(value), choices)}")


def suggestion(word: str, choices: Collection[str]) -> str:
    import difflib

    close = difflib.get_close_matches(word.lower(), list(choices), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""
