"""Judges how a run of `minimize` ended, with no knowledge of the function's floor or shape."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from gdfast._errors import ConvergenceWarning, DivergenceError, warn
from gdfast._inputs.options import Controls
from gdfast._minimize.function import Function
from gdfast._minimize.probes import gradient_misleads, largest_curvature
from gdfast._minimize.result import Result
from gdfast._solvers.line_search import Position
from gdfast._training.driver import Ending
from gdfast._training.verdict import (
    BLOW_UP,
    adaptive_advice,
    blow_up,
    highest_rate,
    is_rising,
    stable_limit,
)
from gdfast.optimizers import GD, Optimizer
from gdfast.schedules import LearningRate


def conclude(
    function: Function,
    rule: Optimizer,
    rate: LearningRate | None,
    start: Position,
    controls: Controls,
    endings: Sequence[Ending],
) -> Result:
    """The result, after any error or warning that its ending calls for."""
    (ending,), make = endings, partial(Result, function, rule.name)
    result = make(ending)
    if ending.reason == "interrupted":
        return result
    loss = result.final_loss  # now, since the user may go on to change the data
    last = ending.at_last_epoch()
    last_loss = make(last).final_loss if ending.last else loss
    if ending.reason == "diverged" or (
        rate is not None and _has_diverged(rule, start, last, last_loss)
    ):
        final = last.final._replace(objective=last_loss)
        result = make(last._replace(reason="diverged", final=final))
        if controls.on_divergence == "raise":
            raise DivergenceError(_divergence_message(function, rule, rate, start, ending), result)
        return result
    x = last.final.weights[0]
    if ending.reason == "converged" and gradient_misleads(function, start.theta, x):
        ending = ending._replace(reason="stalled", final=ending.final._replace(objective=loss))
        result = make(ending)
    _warn_if_short(ending, rate is not None, controls.epochs is None)
    return result


def _has_diverged(rule: Optimizer, start: Position, ending: Ending, last_loss: float) -> bool:
    """For a run at a given rate."""
    if not math.isfinite(last_loss):
        return True
    losses, climb = ending.log.get("loss", np.zeros(0)), last_loss - start.value
    # Between valleys a sound run may climb for a while, but not to above its start.
    if ending.reason == "converged" or rule.is_adaptive or climb <= 0.0 or not len(losses):
        return False
    is_plain = isinstance(rule, GD) and ending.final.steps == ending.epochs
    if is_plain and len(losses) >= 3 and is_rising(losses, last_loss):
        return True
    # Noise can lift a run far above a warm start, but then it stays at that level.
    scale = max(abs(start.value), start.value - losses.min())
    return bool(climb > BLOW_UP * scale and climb > 10.0 * (np.median(losses) - start.value))


def _divergence_message(
    function: Function, rule: Optimizer, rate: LearningRate | None, start: Position, ending: Ending
) -> str:
    losses = ending.log.get("loss", np.array([start.value]))
    if rate is None or losses[-1] < -1e50 * max(abs(start.value), 1.0):
        return (
            f"the function fell without end, to {losses[-1]:.3g} by epoch {ending.epochs:,}, so it "
            "has no lowest point that way. Check its sign, or add a penalty on x."
        )
    with np.errstate(all="ignore"):
        curvature = 0.0 if rule.is_adaptive else largest_curvature(function, start)
    if rule.is_adaptive:
        advice = adaptive_advice(rule)
    elif curvature and (limit := stable_limit(rule, curvature)) < highest_rate(rate, ending):
        advice = f"Near x0 the rate must be below {limit:.3g}: try {0.5 * limit:.2g}."
    else:
        advice = "The function is steeper than at x0, or x left its domain: try a tenth of that."
    return f"{blow_up(rate, ending)} {advice} Or leave learning_rate out, and gdfast will choose."


def _warn_if_short(ending: Ending, has_rate: bool, is_open_ended: bool) -> None:
    if ending.reason == "stalled":
        message = (
            "no step lowered the function, though the tol test had not held. The usual causes are "
            "a kink, noise, or a gradient that does not match it: check the gradient, or give a "
            "decaying learning_rate and epochs."
        )
    elif ending.reason == "epochs" and is_open_ended:
        cause = (
            "The rate is too small to get there, or too large to settle: leave learning_rate out"
            if has_rate
            else "The function is badly scaled or has no lowest point: rescale x, loosen Stop(tol=)"
        )
        message = (
            f"the run had not converged after {ending.epochs:,} epochs. {cause}, or set epochs."
        )
    else:
        return
    warn(message, ConvergenceWarning)
