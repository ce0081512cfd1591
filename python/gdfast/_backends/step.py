"""One update step in NumPy, for whoever has the gradient in hand."""

import numpy as np

from gdfast._backends.base import Method, State
from gdfast._elementary import soft_threshold
from gdfast._types import Array
from gdfast.optimizers import Constants


def update(method: Method, rate: float, gradient: Array, state: State) -> Array | float:
    """One step of the rule, in place. Returns the penalty before it, for each model column."""
    weights, coef = state.weights, state.weights[:, :-1]
    factor, first_decay, second_decay, epsilon = method.rule_settings.T[:, :, None]
    decays, mass = method.rule_settings[:, 1:3], state.carry[:, 3:]
    mass[:] = decays * mass + (1.0 - decays)
    constants = Constants(first_decay, second_decay, epsilon, 1.0 / mass[:, :1], 1.0 / mass[:, 1:])
    penalty: Array | float = 0.0
    if method.penalties is not None:
        l1, l2 = method.penalties
        penalty = (l1 * abs(coef) + l2 * coef * coef).sum(axis=1)
        gradient[:, :-1] += 2.0 * l2 * coef
    direction, gain, state.moments[0], state.moments[1] = method.rule.move(
        gradient, state.moments[0], state.moments[1], constants
    )
    weights -= rate * factor * direction
    if method.penalties is not None:
        gain = np.broadcast_to(gain, weights.shape)[:, :-1]
        coef[:] = soft_threshold(coef, rate * factor * l1 * gain)
    return penalty
