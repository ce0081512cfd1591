"""Optima found without gdfast: by least squares, Newton's method, FISTA or a linear program."""

import numpy as np
from scipy import linalg, optimize, sparse

import textbook
from loss_table import SQUARED


def standardised(X):
    centre, spread = X.mean(axis=0), X.std(axis=0)
    spread = np.where(spread > 1e-14 * abs(centre), spread, np.inf)
    return np.column_stack([(X - centre) / spread, np.ones(len(X))]), spread


def least_squares(X, y):
    """The coefficients of least norm in standardised units, and the intercept."""
    design, spread = standardised(X)
    coef = np.linalg.lstsq(design[:, :-1], y - y.mean(), rcond=1e-11)[0] / spread
    return coef, y.mean() - X.mean(axis=0) @ coef


def lowest_objective(X, y, row=SQUARED, *, l1=0.0, l2=0.0, sample_weight=None, offset=0.0):
    design, spread = standardised(X)
    weight = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, float)
    scale, weight = np.append(1 / spread, 0.0), weight / weight.sum()
    if row.loss.is_kinked:
        assert not l2, "a linear program has no squares"
        return _linear_program(design, y, row, weight, offset, l1 * scale)
    if not l1 and not l2:
        basis = linalg.orth(design, rcond=1e-11) * np.sqrt(len(y))
        return _newton(basis, y, row, weight, offset, np.zeros(basis.shape[1]))
    balance = 1 / np.sqrt(1 + l2 * scale**2)
    design, scale = design * balance, scale * balance
    if l1:
        return _proximal_descent(design, y, row, weight, offset, l1 * scale, l2 * scale**2)
    return _newton(design, y, row, weight, offset, l2 * scale**2)


def gap(model, X, y, row=SQUARED, **options):
    """How far the model's objective is above the lowest, as a share of it."""
    reached = textbook.objective(X, y, model.coef, model.intercept, row, **options)
    return reached / lowest_objective(X, y, row, **options) - 1


def _smooth_part(design, y, row, weight, offset, l2):
    def function(w):
        w = w.reshape(row.shapes(design.shape[1])[0])
        z = design @ w.T + offset
        gradient = (row.slope(z, y).T * weight) @ design + 2 * l2 * w
        return weight @ row.value(z, y) + (l2 * w**2).sum(), gradient.ravel()

    return function


def _newton(design, y, row, weight, offset, l2):
    function, outputs = _smooth_part(design, y, row, weight, offset, l2), row.classes or 1

    def hessian(w):
        z = design @ w.reshape(row.shapes(design.shape[1])[0]).T + offset
        nudges = 1e-4 * np.eye(outputs)
        bends = [(row.slope(z + h, y) - row.slope(z - h, y)).T.reshape(outputs, -1) for h in nudges]
        blocks = [[design.T * (b * weight / 2e-4) @ design for b in bend] for bend in bends]
        return np.block(blocks) + np.diag(2 * np.tile(l2, outputs) + 1e-13)

    start = np.zeros(outputs * design.shape[1])
    options = {"gtol": 1e-11, "max_trust_radius": 1e12}
    return optimize.minimize(
        function, start, jac=True, hess=hessian, method="trust-exact", options=options
    ).fun


def _proximal_descent(design, y, row, weight, offset, l1, l2):
    """FISTA with restarts, until a step no longer moves the weights."""
    smooth, l1 = _smooth_part(design, y, row, weight, offset, l2), np.tile(l1, row.classes or 1)
    step = 0.2 / np.linalg.norm(design.T * weight @ design + np.diag(l2), 2)
    step /= max(1.0, np.average(y, weights=weight)) if row.loss.name == "poisson" else 1.0
    w, ahead, age = np.zeros(len(l1)), np.zeros(len(l1)), 0
    for _ in range(100_000):
        moved = ahead - step * smooth(ahead)[1]
        moved = np.sign(moved) * np.maximum(abs(moved) - step * l1, 0.0)
        if np.linalg.norm(moved - ahead) <= 1e-7 * step * max(1.0, np.linalg.norm(moved)):
            return smooth(moved)[0] + l1 @ abs(moved)
        age = 0 if (ahead - moved) @ (moved - w) > 0.0 else age + 1
        w, ahead = moved, moved + age / (age + 3) * (moved - w)
    raise AssertionError("the reference solver did not converge")


def _linear_program(design, y, row, weight, offset, l1):
    """The dual: each row takes a slope between those on the two sides of its kink."""
    kink = (2.0 * y - 1 if row.loss.is_classifier else y) + np.zeros(len(y))
    slopes = np.column_stack([row.slope(kink - 1, y), row.slope(kink + 1, y)])
    share = len(y) * weight
    result = optimize.linprog(
        kink - offset,
        A_ub=sparse.csr_array(np.vstack([design.T, -design.T])),
        b_ub=np.tile(l1, 2) * len(y),
        bounds=slopes * share[:, None],
        method="highs-ipm",
    )
    assert result.success
    return -result.fun / len(y)
