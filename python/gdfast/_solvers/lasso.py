"""The exact minimum of a quadratic plus an l1 penalty, by an active-set method."""

import numpy as np

from gdfast._solvers.factors import Hessian
from gdfast._types import Array, Mask

_MOST_ROUNDS = 200


def solve_lasso(hessian: Hessian, gradient: Array, start: Array, l1: Array) -> Array:
    """Minimise ``gᵀs + sᵀHs/2 + l1·|start + s|``, and return ``start + s``.

    Each round fixes the signs, solves for the weights that are not zero, and goes as far as pays.
    The value falls every round, so stopping early still gives a descent step.
    """
    matrix, weights, is_settled = hessian.matrix, start, False
    unit = 1.0 / np.sqrt(matrix.diagonal())
    most = max(8, int(np.count_nonzero(start)))  # weights that may enter at once
    for _ in range(_MOST_ROUNDS):
        slope = gradient + matrix @ (weights - start)
        support = (weights != 0.0) | (l1 == 0.0)
        pull = np.where(support, 0.0, (np.abs(slope) - l1 * (1.0 + 1e-10)) * unit)
        if is_settled and pull.max() <= 0.0:
            break
        entering = (pull > 0.0) & (is_settled or most > 4)
        if np.count_nonzero(entering) > most:
            entering &= pull >= np.partition(pull, -most)[-most]
        signs = np.where(support, np.sign(weights), -np.sign(slope)) * (l1 > 0.0)
        while True:
            step = -hessian.solve(slope + l1 * signs, support | entering)
            backwards = entering & (step * signs <= 0.0)
            if not backwards.any():
                break
            entering &= ~backwards
        crossing = (weights + step) * signs < 0.0
        if is_settled and not entering.any():
            break
        is_settled = not crossing.any()
        if entering.any():  # among collinear columns, many at once mostly push each other out
            most = 2 * most if is_settled else max(most // 2, 2)
        weights = (
            weights + step if is_settled else _best_stop(matrix, slope, l1, weights, step, crossing)
        )
    return weights


def _best_stop(
    matrix: Array, slope: Array, l1: Array, weights: Array, step: Array, crossing: Mask
) -> Array:
    """The best of several lengths of step, with each weight held at zero once it gets there."""
    reach = np.full_like(step, np.inf)
    reach[crossing] = -weights[crossing] / step[crossing]
    crossings = np.sort(reach[crossing])
    lengths = np.append(crossings[:: 1 + len(crossings) // 8], 1.0)[:, None]
    candidates = np.where(reach <= lengths, 0.0, weights + lengths * step)
    moves = candidates - weights
    values = ((slope + 0.5 * moves @ matrix) * moves).sum(axis=1) + (
        np.abs(candidates) - np.abs(weights)
    ) @ l1
    best: Array = candidates[values.argmin()]
    return best
