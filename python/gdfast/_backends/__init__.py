"""Chooses a backend. Each is imported on first use."""

import importlib
from functools import cache
from itertools import pairwise

from gdfast._backends.base import Backend
from gdfast._errors import warn
from gdfast._inputs.scalars import check_choice

NAMES = ("cpp", "numba", "numpy")


@cache
def load(name: str) -> type[Backend]:
    try:
        module = importlib.import_module(f"gdfast._backends.{name}")
    except (ImportError, OSError) as error:
        raise ImportError(f"the {name!r} backend did not load: {error}") from error
    backend: type[Backend] = getattr(module, f"{name.capitalize()}Backend")
    return backend


@cache
def first_that_loads() -> type[Backend]:
    for name, fallback in pairwise(NAMES):
        try:
            return load(name)
        except ImportError as error:
            warn(f"{error}. gdfast tries the slower {fallback!r} backend instead.", RuntimeWarning)
    return load(NAMES[-1])


def choose(name: object) -> type[Backend]:
    checked = check_choice("backend", name, ("auto", *NAMES))
    return first_that_loads() if checked == "auto" else load(checked)
