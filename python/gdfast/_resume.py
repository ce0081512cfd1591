"""`Model.resume`: the same run, carried on."""

import math
import time
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import numpy as np

from gdfast._fit import fit
from gdfast._inputs import frames
from gdfast._inputs.options import Controls, refuse_unknown
from gdfast._model import Model
from gdfast._problem import Problem
from gdfast._saving.schedules import require_schedule
from gdfast._setup import pose
from gdfast._training.train import train
from gdfast._types import EPSILON
from gdfast.losses import Huber, Poisson, Squared


def refuse_settings(function: Callable[..., Any], unknown: Mapping[str, Any]) -> None:
    for name in unknown:
        if name in (fit.__kwdefaults__ or ()):
            raise TypeError(
                f"resume() carries on the same run, so it cannot change {name}. For a new run "
                f"from these weights, call gdfast.fit(X, y, init=model, {name}=...)."
            )
    refuse_unknown(function, unknown)


def resume(
    model: Model, X: Any, y: Any, sample_weight: Any, offset: Any, controls: Controls
) -> Model:
    started, schema, settings = time.perf_counter(), model._schema, model._settings
    if model.stop_reason == "diverged":
        raise ValueError("this run diverged and cannot go on; fit again with a smaller rate")
    if model._updates is not None:
        raise ValueError(
            "this model has been updated, so it is no longer one run on one set of rows. Go on "
            "with update(X, y), or start a run from it with gdfast.fit(X, y, init=model)."
        )
    require_schedule(settings.learning_rate)
    problem, given = pose(
        frames.match_columns(X, schema.feature_names),
        frames.reordered(y, schema.target_names),
        loss=settings.loss,
        l1=settings.l1,
        l2=settings.l2,
        sample_weight=sample_weight,
        offset=offset,
        fit_intercept=settings.fit_intercept,
        backend=settings.backend,
        threads=settings.threads,
        classes=schema.classes,
    )
    for what, ours, theirs in [
        ("rows", model._seen.rows, problem.source.rows),
        ("columns", schema.columns, given.columns),
        ("targets", schema.outputs, given.outputs),
    ]:
        if ours != theirs:
            _refuse(f"it has {theirs:,} {what}, not {ours:,}")
    if schema.feature_names and given.feature_names not in (None, schema.feature_names):
        _refuse(f"its columns are {given.feature_names}, not {schema.feature_names}")
    if schema.has_offset != given.has_offset:
        _refuse("its offset is missing" if schema.has_offset else "it has an offset")
    _require_same_loss(model, problem)
    return train(problem, schema, settings, controls, model._ending, started)


@np.errstate(all="ignore")
def _require_same_loss(model: Model, problem: Problem) -> None:
    """The objective at the model's weights is a fingerprint that costs `fit` nothing."""
    weights, seen, before = model._ending.final.weights, model._seen, abs(model.final_loss)
    now = float(problem.objective(weights).sum())
    # A solver may have measured it in other coordinates, where the scores round differently.
    cells = np.append(np.abs(seen.mean) + np.sqrt(seen.variance), 1.0)
    score_error = 64.0 * EPSILON * float((np.abs(weights) * cells).sum())
    slope = 2.0 * math.sqrt(before) if isinstance(problem.loss, (Squared, Huber)) else 1.0
    if isinstance(problem.loss, Poisson):  # its terms cancel, and each is as large as the count
        slope += float(problem.loss_of_intercepts(np.zeros(problem.outputs)).sum())
    if not abs(now - model.final_loss) <= 1e-10 * before + score_error * (slope + score_error):
        _refuse(
            f"the loss on it is {now:.12g}, not {model.final_loss:.12g}, so X, y, sample_weight "
            "or offset differs"
        )


def _refuse(difference: str) -> NoReturn:
    raise ValueError(
        f"resume() needs the data that the model was trained on, and this is other data: "
        f"{difference}. To learn from new rows, use update(X, y); to start a new run from these "
        "weights, gdfast.fit(X, y, init=model)."
    )
