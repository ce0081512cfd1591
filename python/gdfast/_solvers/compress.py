"""A few rows that give the same squared loss as all of them, at any weights.

Squared loss sees the data only through its means and covariances, and a pair of rows at the mean
plus and minus each row of a triangular factor has the same ones. The targets are rebuilt around
the least-squares fit, whose residual is measured by a pass: from a Gram matrix it would be lost
to rounding on near-exact data.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import lstsq, pinv, qr

from gdfast._backends.dataset import Dataset
from gdfast._problem import Problem
from gdfast._solvers import hessians
from gdfast._solvers.factors import RANK_CUT
from gdfast._solvers.space import measure
from gdfast._solvers.start import null_weights, point_of
from gdfast._sources.base import InMemory


def compress(problem: Problem) -> Problem | None:
    """None if the data's range is too extreme for it."""
    plain = replace(problem, l1=0.0, l2=0.0, fit_intercept=True)
    try:
        space = measure(plain)
    except ValueError:
        problem.source.confirm(False)
        return None
    theta = null_weights(plain)
    point = point_of(plain, theta[0], 0)
    (hessian,), (curvature,) = hessians.class_hessians(space, point, 1.0)
    factor = hessians.factorise(space, point, 1.0, 0, hessian, curvature, least_eigenvalue=1e-4)
    call = plain.call(plain.outputs)
    # Nearly collinear directions are left unfitted: their huge weights would bring rounding back.
    inverse_root = pinv(factor.root(), rtol=1e-5)
    for _ in range(2):  # the second step removes the first one's rounding
        theta -= space.evaluate(theta, call)[1] @ inverse_root @ inverse_root.T
    loss, gradient = space.evaluate(theta, call)
    problem.source.confirm(bool(np.isfinite(loss).all()))

    # With the column of ones first, the factor's first row is the means and the rest the spread.
    upper = qr(np.roll(factor.root(), 1, axis=1), mode="r")[0] / np.sqrt(curvature)
    upper *= np.sign(upper[0, 0])
    upper[:, 1:] *= space.active[:-1]
    # Residuals along those rows that reproduce the gradient, then one more for the loss.
    along = lstsq(upper.T, np.roll(gradient, 1, axis=1).T / 2.0, cond=RANK_CUT)[0]
    across = np.sqrt(np.maximum(loss - (along * along).sum(axis=0), 0.0))

    pairs = len(upper)
    spread = np.vstack([upper[1:, 1:], np.zeros(pairs - 1)]) * np.sqrt(pairs)
    residual_spread = np.vstack([along[1:], across]) * np.sqrt(pairs)
    standardised = upper[0, 1:] + np.vstack([spread, -spread])
    residuals = along[0] + np.vstack([residual_spread, -residual_spread])
    y = standardised @ theta[:, :-1].T + theta[:, -1] - residuals
    X = space.shift + standardised / np.where(space.active[:-1], space.scale, 1.0)
    return replace(
        problem, source=InMemory(problem.source.backend(Dataset(X, y), problem.source.threads))
    )
