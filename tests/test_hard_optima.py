"""Problems whose gap looks small long before it is, or that a plain descent crawls through."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from sklearn.linear_model import lars_path
from sklearn.svm import SVC

import exact
import gdfast
import textbook
from gdfast._solvers import finish
from loss_table import LOSSES, SQUARED
from samples import dense_and_sparse, draw

HINGE, HUBER, SOFTMAX = LOSSES["hinge"], LOSSES["huber"], LOSSES["softmax"]


def assert_no_higher(model, weights, X, y, row, tol, **options):
    reached = textbook.objective(X, y, model.coef, model.intercept, row, **options)
    assert model.stop_reason == "converged"
    assert reached <= (1 + tol) * textbook.objective(X, y, *weights, row, **options)


@pytest.mark.parametrize(
    ("rows", "columns", "l1"), [(8, 2, 1e-3), (8, 25, 1e-3), (30, 12, 1e-4), (600, 2, 0.0)]
)
@pytest.mark.parametrize("seed", range(4))
def test_hinge_under_very_uneven_weights(rows, columns, l1, seed):
    X, y = draw(HINGE, rows, columns, seed=seed)
    options = {"l1": l1, "sample_weight": np.random.default_rng(seed).exponential(size=rows) ** 3}
    model = gdfast.fit(X, y, loss="hinge", **options)
    assert model.stop_reason == "converged"
    assert abs(exact.gap(model, X, y, HINGE, **options)) <= HINGE.tol


@dense_and_sparse
@pytest.mark.parametrize(("shape", "density"), [((8, 12), 1), ((60, 400), 1), ((700, 3000), 0.005)])
def test_separable_hinge_with_a_tiny_l2_has_the_widest_margin(store, shape, density):
    X, y = draw(HINGE, *shape, density=density)
    peer = SVC(kernel="precomputed", C=1e9, tol=1e-8).fit(X @ X.T, y)
    coef = peer.dual_coef_[0] @ X[peer.support_]
    margin = ((2 * y - 1) * (X @ coef + peer.intercept_)).min()
    model = gdfast.fit(store(X), y, loss="hinge", l2=1e-8, epochs=200)
    assert model.stop_reason == "converged"
    assert model.final_loss == pytest.approx(1e-8 * coef @ coef / margin**2, rel=HINGE.tol, abs=0)


@dense_and_sparse
@pytest.mark.parametrize("seed", [0, 299])
def test_hinge_gets_past_a_wild_cell_on_its_own_side(store, seed):
    X, y = draw(HINGE, 200, 1, seed=seed)
    X = 0.01 * X

    def of_tame_rows(line):
        return textbook.objective(X[1:], y[1:], line[:1], line[1], HINGE, l2=1e-7)

    line = optimize.minimize(of_tame_rows, [10.0, 0.5], method="Nelder-Mead", tol=1e-9).x
    X[0] = 1e6 * np.sign(line[0]) * (2 * y[0] - 1)
    model, weights = gdfast.fit(store(X), y, loss="hinge", l2=1e-7), (line[:1], line[1])
    assert_no_higher(model, weights, X, y, HINGE, HINGE.tol, l2=1e-7)


@pytest.mark.parametrize("name", ["absolute", "hinge"])
def test_a_kinked_loss_with_l1_uses_no_more_columns_than_rows(name):
    X, y = draw(LOSSES[name], 30, 1000)
    model = gdfast.fit(X, y, loss=name, l1=1e-4, epochs=100)
    assert abs(exact.gap(model, X, y, LOSSES[name], l1=1e-4)) <= 1e-4
    assert np.count_nonzero(model.coef) <= 30


def test_a_costly_exact_solve_is_not_skipped_and_obeys_the_limit_on_epochs(monkeypatch):
    X, y = draw(HINGE, 60, 400)
    at_once = gdfast.fit(X, y, loss="hinge", l2=1e-8)
    monkeypatch.setattr(finish, "_PROOF_COST", 0.0)
    paused = gdfast.fit(X, y, loss="hinge", l2=1e-8)
    cut = gdfast.fit(X, y, loss="hinge", l2=1e-8, epochs=paused.epochs_run - 3)
    assert paused.final_loss == pytest.approx(at_once.final_loss, rel=HINGE.tol, abs=0)
    assert cut.stop_reason == "epochs"
    assert cut.final_loss > 1.01 * paused.final_loss


@pytest.mark.parametrize("penalties", [{}, {"l2": 0.1}, {"l1": 0.1}], ids=str)
def test_a_quantile_of_targets_that_are_all_zero(penalties):
    X, _ = draw(rows=8)
    model = gdfast.fit(X, np.zeros(8), loss=LOSSES["quantile"].loss, **penalties)
    assert (model.stop_reason, model.final_loss) == ("converged", 0.0)
    assert_array_equal(model.predict(X), 0.0)


def constrained_minimum(function, size, constraint):
    options = {"ftol": 1e-15, "maxiter": 2000}
    inequality = {"type": "ineq", "fun": constraint}
    return optimize.minimize(function, np.zeros(size), constraints=inequality, options=options).x


@pytest.mark.parametrize("cell", [1e7, -1e8])
@pytest.mark.parametrize("seed", range(8))
def test_softmax_treats_a_wild_cell_as_a_constraint(cell, seed):
    """Its row costs nothing, as long as its own class has the steepest slope on that column."""
    X, y = draw(SOFTMAX, 30, 2, seed=seed)
    X[5, 0], classes = cell, SOFTMAX.classes
    others, tame = np.arange(classes) != y[5], np.arange(30) != 5

    def unpacked(flat):
        return flat[classes:].reshape(classes, 2), flat[:classes]

    def leads(flat):
        slopes = np.sign(cell) * unpacked(flat)[0][:, 0]
        return slopes[y[5]] - slopes[others] - 40 / abs(cell)

    def of_tame_rows(flat):
        return textbook.objective(X[tame], y[tame], *unpacked(flat), SOFTMAX)

    weights = unpacked(constrained_minimum(of_tame_rows, 3 * classes, leads))
    assert_no_higher(gdfast.fit(X, y, loss="softmax"), weights, X, y, SOFTMAX, SOFTMAX.tol)


@pytest.mark.parametrize("seed", range(6))
def test_huber_crosses_a_plateau_that_only_l1_tilts(seed):
    """A level with two far rows, one on each side, has the same loss anywhere between them."""
    X, y = draw(HUBER, 40, 2, seed=seed)
    X, y[:2] = np.column_stack([X, np.arange(40) < 2]), (-5.0, 60.0)
    lowest = exact.lowest_objective(X[:, :2], y, HUBER, l1=1e-5)
    model = gdfast.fit(X, y, loss=HUBER.loss, l1=1e-5, init=([0.0, 0.0, 30.0], 0.0))
    assert model.stop_reason == "converged"
    assert model.final_loss == pytest.approx(lowest, rel=1e-6)


@dense_and_sparse
def test_a_lasso_that_nearly_interpolates_takes_few_passes(store):
    X, y = draw(SQUARED, 100, 5000)
    path = lars_path(X - X.mean(axis=0), y - y.mean(), method="lasso", alpha_min=5e-5)[2]
    model = gdfast.fit(store(X), y, l1=1e-4, epochs=15)
    assert model.stop_reason == "converged"
    assert_allclose(model.coef, path[:, -1], atol=1e-4)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_wide_softmax_with_l1_meets_the_conditions_for_an_optimum(fit_intercept):
    X, y = draw(SOFTMAX, 30, 5000)
    X = (X + 1.0) * np.geomspace(0.1, 100, 5000)
    model = gdfast.fit(X, y, loss="softmax", l1=0.1, fit_intercept=fit_intercept, epochs=60)
    slopes = SOFTMAX.slope(X @ model.coef.T + model.intercept, y).T @ X / 30
    in_use = model.coef != 0.0
    assert_allclose(slopes[in_use], -0.1 * np.sign(model.coef[in_use]), rtol=1e-2)
    assert abs(slopes[~in_use]).max() <= 0.1001


def test_wide_softmax_recovers_from_a_first_step_that_is_far_too_long():
    X, y = draw(SOFTMAX, 20, 20_000)
    X = sparse.csr_array(X * np.geomspace(0.1, 100, 20_000))
    model = gdfast.fit(X, y, loss="softmax", l2=1.0)
    narrow = np.linalg.cholesky((X @ X.T).toarray())  # under l2 only the rows' products matter
    assert model.stop_reason == "converged"
    lowest = exact.lowest_objective(narrow, y, SOFTMAX, l2=1.0)
    assert model.final_loss == pytest.approx(lowest, rel=1e-7)


@pytest.mark.parametrize("seed", [4, 7, 8])
def test_an_exact_fit_to_wide_sparse_data_runs_on_to_rounding(seed):
    X, y = draw(SQUARED, 700, 3000, seed=seed, density=0.005)
    model = gdfast.fit(sparse.csr_array(X), y)
    assert model.stop_reason == "converged"
    assert_allclose(model.predict(X), y, atol=1e-10)


def test_smoothing_ends_when_a_narrower_kink_needs_no_step():
    random = np.random.default_rng(0)
    X = random.standard_normal((400_000, 10))
    y = X.sum(axis=1) + random.standard_normal(len(X))
    model = gdfast.fit(X, y, loss="absolute")
    assert model.stop_reason == "converged"
    assert model.epochs_run <= 5
