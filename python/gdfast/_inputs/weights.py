"""Coefficients and intercepts that the user gives."""

from typing import Any

import numpy as np

from gdfast._inputs.arrays import as_numbers
from gdfast._inputs.cells import require_finite
from gdfast._inputs.data import Schema
from gdfast._types import Array

_RANDOM_SPREAD = 0.01


def read_weights(coef: Any, intercept: Any, schema: Schema, prefix: str = "") -> Array:
    """One row an output: the coefficients, then the intercept."""
    outputs, columns = schema.outputs, schema.columns
    given_coef, given_intercept = (
        as_numbers(f"{prefix}coef", coef),
        as_numbers(f"{prefix}intercept", intercept),
    )
    if np.atleast_2d(given_coef).shape != (outputs, columns):
        wanted = (columns,) if schema.is_flat else (outputs, columns)
        raise ValueError(f"{prefix}coef must have the shape {wanted}, not {given_coef.shape}")
    if given_intercept.shape not in ((), (1,), (outputs,)):
        raise ValueError(
            f"{prefix}intercept must be one number or {outputs}, "
            f"but its shape is {given_intercept.shape}"
        )
    weights = np.empty((outputs, columns + 1))
    weights[:, :-1], weights[:, -1] = given_coef, given_intercept
    if not np.isfinite(weights).all():
        require_finite(f"{prefix}coef", np.atleast_1d(given_coef))
        require_finite(f"{prefix}intercept", np.atleast_1d(given_intercept))
    return weights


def read_init(init: Any, schema: Schema, fit_intercept: bool, seed: int) -> Array:
    shape = (schema.outputs, schema.columns + 1)
    if isinstance(init, str) and init == "zeros":
        return np.zeros(shape)
    if isinstance(init, str) and init == "random":
        weights = np.random.default_rng(seed).normal(0.0, _RANDOM_SPREAD, shape)
        weights[:, -1] *= fit_intercept
        return weights
    if hasattr(init, "coef") and hasattr(init, "feature_names"):
        weights = read_weights(_in_our_order(init, schema), init.intercept, schema, "init's ")
    elif isinstance(init, (tuple, list)) and len(init) == 2:
        weights = read_weights(init[0], init[1], schema, "init's ")
    else:
        raise ValueError(
            f"init must be 'zeros', 'random', (coef, intercept) or a Model, not {init!r}"
        )
    if not fit_intercept and weights[:, -1].any():
        raise ValueError(
            "init has an intercept, but fit_intercept is False; for a fixed one, use offset="
        )
    return weights


def _in_our_order(model: Any, schema: Schema) -> Any:
    theirs = getattr(model, "classes", None)
    if (
        theirs is not None
        and schema.classes is not None
        and theirs.tolist() != schema.classes.tolist()
    ):
        raise ValueError(f"init has the classes {theirs}, but y has {schema.classes}")
    names, wanted = model.feature_names, schema.feature_names
    if names is None or wanted is None or names == wanted:
        return model.coef
    if differing := sorted(set(names) ^ set(wanted)):
        raise ValueError(f"init and X must have the same columns, but only one has {differing}")
    positions = {name: position for position, name in enumerate(names)}
    return model.coef[..., [positions[name] for name in wanted]]
