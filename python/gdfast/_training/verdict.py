"""Judges how a run ended, and words the error or the warning."""

import math
from itertools import pairwise

import numpy as np

from gdfast._errors import ConvergenceWarning, warn
from gdfast._inputs.options import Settings
from gdfast._problem import Problem
from gdfast._training.driver import Ending
from gdfast._types import Array
from gdfast.losses import Squared
from gdfast.optimizers import GD, LBFGS, Nesterov, Optimizer
from gdfast.schedules import LearningRate, rates_at

#: Noise can reach 600 times a warm start, so the run must also be this far above zero weights.
BLOW_UP = 100.0


def has_diverged(
    problem: Problem, settings: Settings, ending: Ending, final_loss: float, init: Array
) -> bool:
    """For a run at a given rate. Adaptive rules can spike and recover, so only overflow counts."""
    if ending.reason == "diverged" or not math.isfinite(final_loss):
        return True
    if ending.reason == "converged" or settings.optimizer.is_adaptive:
        return False
    losses = ending.log.get("loss", np.zeros(0))
    is_full = ending.final.steps == ending.epochs
    is_plain = is_full and isinstance(settings.optimizer, GD) and not problem.loss.is_kinked
    if is_plain and len(losses) >= 3 and is_rising(losses, final_loss):
        # Scores are good to 1e-16 of their size, which matters once the fit is exact.
        floor = 1e-24 * max(losses[0], _zero_loss(problem))
        if is_rising(losses, final_loss, floor):
            return True
    if is_full and len(losses) and final_loss <= BLOW_UP * losses[0]:
        return False
    if final_loss <= BLOW_UP * _zero_loss(problem):
        return False
    return not init.any() or final_loss > BLOW_UP * problem.objective(init).sum()


def is_rising(losses: Array, final_loss: float, floor: float = 0.0) -> bool:
    """Whether the last three epochs each rose beyond rounding. A loss under `floor` is noise."""
    last = [*losses[-3:].tolist(), final_loss]
    rounding = 1e-9 * abs(last[0]) + math.sqrt(floor * abs(last[0])) + floor
    return all(later > earlier + rounding for earlier, later in pairwise(last))


def divergence_message(problem: Problem, settings: Settings, ending: Ending) -> str:
    assert settings.learning_rate is not None
    with np.errstate(all="ignore"):
        advice = _advice(problem, settings)
    return (
        f"{blow_up(settings.learning_rate, ending)} {advice} Or leave learning_rate out, and "
        "gdfast will scale the columns and choose its own."
    )


def highest_rate(rate: LearningRate, ending: Ending) -> float:
    first = rates_at(rate, np.arange(1))
    return float(ending.log.get("learning_rate", first).max())


def blow_up(rate: LearningRate, ending: Ending) -> str:
    named = f"{'up to ' * callable(rate)}{highest_rate(rate, ending):g}"
    return f"the loss blew up by epoch {max(ending.epochs, 1):,} at learning_rate={named}."


def adaptive_advice(rule: Optimizer) -> str:
    return (
        f"Under {rule.name} the rate is a distance in the units of the weights: "
        "try one 100 times smaller."
    )


def stable_limit(rule: Optimizer, curvature: float) -> float:
    """The rate above which a non-adaptive rule diverges on a parabola of this curvature."""
    momentum = rule.settings[0]
    return 2.0 * (1.0 + momentum) / curvature / (1.0 + 2.0 * momentum * isinstance(rule, Nesterov))


def _advice(problem: Problem, settings: Settings) -> str:
    from gdfast._solvers.space import raw_space
    from gdfast._solvers.steepness import largest_eigenvalue, steepness

    rule = settings.optimizer
    if rule.is_adaptive:
        return adaptive_advice(rule)
    momentum, space = rule.settings[0], raw_space(problem)
    rows, batch_size = problem.source.rows, settings.batch_size or problem.source.rows
    if batch_size >= rows and isinstance(problem.loss, Squared):
        limit = stable_limit(rule, largest_eigenvalue(space, 2.0))
        return f"On this data the rate must be below {limit:.3g}: try {0.5 * limit:.2g}."
    row_share = (batch_size < rows) / (batch_size * (1.0 - momentum))
    measured = (steepness(space, target, 1.0) for target in range(problem.targets))
    safe = min(0.5 / (steep.overall + row_share * steep.steepest_row) for steep in measured)
    return f"On this data try {safe:.2g}."


def warn_if_short(settings: Settings, ending: Ending, is_open_ended: bool) -> None:
    """`is_open_ended` means that the limit on epochs was gdfast's, not the user's."""
    if ending.reason == "separable":
        message = (
            "the classes are separable: every row is classified, and ever larger weights would "
            "lower the loss for ever. For a finite optimum and sane probabilities, add a penalty "
            "such as l2=1e-4."
        )
    elif ending.reason == "stalled":
        message = (
            "no step lowered the objective, though the tol test had not held. Rounding error is "
            "the usual cause: loosen Stop(tol=), add l2, or drop nearly collinear columns."
        )
    elif ending.reason == "epochs" and is_open_ended:
        if isinstance(settings.optimizer, LBFGS):
            cause = (
                "The problem is badly conditioned: add l2, loosen Stop(tol=), or set a larger "
                "epochs."
            )
        elif settings.learning_rate is None:
            cause = (
                f"{settings.optimizer.name} is slow on correlated columns: leave out optimizer and "
                "batch_size to use 'lbfgs', or loosen Stop(tol=)."
            )
        else:
            cause = (
                "The rate is too small to get there, or too large to settle: leave learning_rate "
                "out, use a decaying schedule, or set epochs."
            )
        message = f"the run had not converged after {ending.epochs:,} epochs. {cause}"
    else:
        return
    warn(message, ConvergenceWarning)


def _zero_loss(problem: Problem) -> float:
    return float(problem.loss_of_intercepts(np.zeros(problem.outputs)).sum())
