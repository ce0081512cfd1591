"""With no learning rate, `fit` reaches the optimum of hard data that another method finds."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import exact
import gdfast
import textbook
from gdfast._solvers import nearest_rows, recipes
from loss_table import LOSSES, SQUARED, every_loss
from samples import WIDE, dense_and_sparse, draw, draw_raw, every_layout

#: Past this many rows, the solver starts from a fit to a sample.
TALL = 60_000
SMOOTH = [name for name, row in LOSSES.items() if not row.loss.is_kinked]


def assert_optimal(X, y, row=SQUARED, *, store=np.asarray, backend="auto", **options):
    model = gdfast.fit(store(X), y, loss=row.loss, backend=backend, **options)
    tol = max(row.tol, 1e-6 if options.get("l1") else 0.0)
    assert model.stop_reason == "converged"
    assert abs(exact.gap(model, X, y, row, **options)) <= tol
    reached = textbook.objective(X, y, model.coef, model.intercept, row, **options)
    assert model.final_loss == pytest.approx(reached, rel=1e-8)
    return model


@every_layout
@every_loss
def test_raw_correlated_columns(backend, store, row):
    assert_optimal(*draw_raw(row, columns=WIDE), row, store=store, backend=backend)


@dense_and_sparse
@every_loss
def test_weights_an_offset_and_penalties_together(store, row):
    X, y = draw_raw(row, columns=WIDE)
    rng = np.random.default_rng(1)
    options = {
        "sample_weight": rng.integers(0, 5, len(y)),
        "offset": rng.normal(0, 0.5, (len(y), *row.shapes(WIDE)[1])),
        "l2": 0.0 if row.loss.is_kinked else 0.01,
    }
    assert_optimal(X, y, row, store=store, **options)
    assert_optimal(X, y, row, store=store, l1=0.01, **options)


def collinear(X, rng):
    return np.column_stack([X, 3 * X[:, 0] - X[:, 1], X[:, 2]])


def nearly_collinear(X, rng):
    return np.column_stack([X, X[:, 0] + 1e-5 * rng.normal(size=len(X))])


def constant_columns(X, rng):
    return np.column_stack([np.zeros(len(X)), X, np.full(len(X), 0.1)])


def huge_offsets(X, rng):
    return X + np.geomspace(1, 1e6, X.shape[1])


def extreme_units(X, rng):
    return X * np.geomspace(1e-30, 1e30, X.shape[1])


def rare_levels(X, rng):
    """Every level is encoded, so the columns also add up to the intercept."""
    level = np.minimum(np.arange(len(X))[::-1] // 12, 5)
    return np.column_stack([X, np.eye(6)[level]])


def high_leverage(X, rng):
    X[rng.choice(len(X), 3), [0, 1, 2]] *= 1e5
    return X


def heavy_tails(X, rng):
    return np.exp(2.5 * X)


HARDSHIPS = [
    collinear,
    nearly_collinear,
    constant_columns,
    huge_offsets,
    extreme_units,
    rare_levels,
    high_leverage,
    heavy_tails,
]


def draw_hard(row, rows, hardship):
    X, y = draw(row, rows, columns=5)
    if row.loss.is_classifier:  # a rare level with one label would have no finite optimum
        y[-60:] = np.arange(60) % (row.classes or 2)
    return hardship(X, np.random.default_rng(7)), y


@dense_and_sparse
@every_loss
@pytest.mark.parametrize("hardship", HARDSHIPS)
def test_hard_columns(store, row, hardship):
    assert_optimal(*draw_hard(row, 600, hardship), row, store=store)


@every_loss
@pytest.mark.parametrize("code", [9999.0, 999_999.0, -99_999_999.0, 99_999_999.0])
def test_one_missing_value_code_does_not_flatten_its_column(row, code):
    X, y = draw(row, 300)
    for wild in range(4):
        coded = X.copy()
        coded[wild, 0] = code
        model = gdfast.fit(coded, y, loss=row.loss)
        # Newton's method stalls on such a row too, so a fit that never saw it is a second bound.
        without = gdfast.fit(np.delete(X, wild, axis=0), np.delete(y, wild), loss=row.loss)
        with np.errstate(over="ignore"):
            reached, bound = (
                textbook.objective(coded, y, m.coef, m.intercept, row) for m in (model, without)
            )
        assert model.stop_reason == "converged"
        assert reached <= min(bound, exact.lowest_objective(coded, y, row)) * (1 + row.tol)


@pytest.mark.parametrize("name", ["squared", "logistic"])
@pytest.mark.parametrize("hardship", HARDSHIPS)
def test_hard_columns_of_tall_data(name, hardship):
    assert_optimal(*draw_hard(LOSSES[name], TALL, hardship), LOSSES[name])


@pytest.mark.parametrize(
    "name",
    [name if name in SMOOTH else pytest.param(name, marks=pytest.mark.slow) for name in LOSSES],
)
@pytest.mark.parametrize("by", ["column", "target"])
def test_tall_data_in_sorted_order(name, by):
    X, y = draw_raw(LOSSES[name], TALL)
    order = np.argsort(X[:, 0] if by == "column" else y)
    assert_optimal(X[order], y[order], LOSSES[name])


@every_layout
def test_tall_data_on_every_backend(backend, store):
    assert_optimal(*draw_raw(rows=TALL), store=store, backend=backend)


def test_tall_data_whose_weight_lies_in_a_few_rows():
    X, y = draw_raw(rows=TALL)
    assert_optimal(X, y, sample_weight=np.arange(TALL) % 7001 == 13)


def test_tall_data_with_a_rare_class():
    X, _ = draw_raw(rows=TALL)
    assert_optimal(X, (np.arange(TALL) % 9001 == 5).astype(int), LOSSES["logistic"])


@dense_and_sparse
@pytest.mark.parametrize("shape", [(30, 80), (40, 6000)])
def test_wide_data_gets_the_exact_fit_of_least_norm(backend, store, shape):
    X, y = draw_raw(SQUARED, *shape)
    model, (coef, _) = gdfast.fit(store(X), y, backend=backend), exact.least_squares(X, y)
    assert_allclose(model.predict(X), y, atol=1e-7)
    assert_allclose(model.coef * X.std(axis=0), coef * X.std(axis=0), atol=1e-6)


@dense_and_sparse
@pytest.mark.parametrize("columns", [300, 100_000])
def test_wide_ridge_matches_the_dual_solution(store, columns):
    X, y = draw_raw(SQUARED, 25, columns)
    centred, l2 = X - X.mean(axis=0), 1e3 * columns
    coef = centred.T @ np.linalg.solve(centred @ centred.T + 25 * l2 * np.eye(25), y - y.mean())
    lowest = textbook.objective(X, y, coef, y.mean() - X.mean(axis=0) @ coef, l2=l2)
    assert gdfast.fit(store(X), y, l2=l2).final_loss == pytest.approx(lowest, rel=1e-8)


@dense_and_sparse
@pytest.mark.parametrize("name", LOSSES)
def test_wide_data_with_l1(store, name):
    X, y = draw(LOSSES[name], 40, 120, density=0.3)
    model = assert_optimal(X, y, LOSSES[name], store=store, l1=0.03)
    assert np.mean(model.coef == 0.0) > 0.5


@dense_and_sparse
@pytest.mark.parametrize("hardship", [collinear, rare_levels, constant_columns])
@pytest.mark.parametrize("init", ["zeros", "random"])
def test_ties_go_to_the_least_norm_in_standardised_units(store, hardship, init):
    X, y = draw_hard(SQUARED, 300, hardship)
    model, (coef, intercept) = gdfast.fit(store(X), y, init=init), exact.least_squares(X, y)
    assert_allclose(model.coef, coef, atol=1e-6)
    assert model.intercept == pytest.approx(intercept, abs=1e-6)


def test_lasso_has_the_zeros_of_coordinate_descent(backend):
    from sklearn.linear_model import ElasticNet

    X, y = draw(rows=200, columns=WIDE)
    peer = ElasticNet(alpha=0.15, l1_ratio=2 / 3, tol=1e-12).fit(X, y)
    model = gdfast.fit(X, y, l1=0.2, l2=0.05, backend=backend)
    assert_array_equal(model.coef == 0.0, peer.coef_ == 0.0)
    assert_allclose(model.coef, peer.coef_, atol=1e-3)


def test_hinge_with_l2_is_a_support_vector_machine(backend):
    from sklearn.svm import SVC

    row = LOSSES["hinge"]
    X, y = draw(row, 200, WIDE)
    peer = SVC(kernel="linear", C=1 / (2 * 0.01 * 200), tol=1e-9).fit(X, y)
    lowest = textbook.objective(X, y, peer.coef_[0], peer.intercept_[0], row, l2=0.01)
    model = gdfast.fit(X, y, loss="hinge", l2=0.01, backend=backend)
    assert model.final_loss == pytest.approx(lowest, rel=1e-4)


@pytest.mark.parametrize("name", ["squared", "absolute", "quantile", "huber"])
def test_exact_data_is_fitted_to_rounding(name):
    X, _ = draw_raw()
    y = X @ [100.0, -1.0, 0.003] + 4.0
    model = gdfast.fit(X, y, loss=name)
    assert model.stop_reason == "converged"
    assert_allclose(model.predict(X), y, atol=1e-10)


@pytest.mark.parametrize("name", [name for name in LOSSES if not LOSSES[name].loss.is_classifier])
def test_several_targets_are_each_as_good_as_alone(name):
    row = LOSSES[name]
    X, y = draw_raw(row)
    Y = np.column_stack([y, 1000 * y[::-1]])
    model = gdfast.fit(X, Y, loss=row.loss)
    for target, coef, intercept in zip(Y.T, model.coef, model.intercept, strict=True):
        reached = textbook.objective(X, target, coef, intercept, row)
        assert reached == pytest.approx(exact.lowest_objective(X, target, row), rel=row.tol)


@every_loss
def test_a_far_start_reaches_the_same_optimum(row):
    X, y = draw_raw(row)
    start = tuple(np.random.default_rng(0).normal(0, 100, shape) for shape in row.shapes(3))
    assert exact.gap(gdfast.fit(X, y, loss=row.loss, init=start), X, y, row) <= row.tol


@pytest.mark.parametrize("name", ["absolute", "huber"])
def test_one_wild_target_does_not_excuse_a_poor_fit(name):
    X, y = draw_raw(LOSSES[name])
    tame, wild = (gdfast.fit(X, np.r_[first, y[1:]], loss=name) for first in (1e2, 1e12))
    errors = [abs(model.predict(X[1:]) - y[1:]).mean() for model in (tame, wild)]
    assert errors[1] == pytest.approx(errors[0], rel=1e-3)


@pytest.mark.parametrize("unit", [1e-6, 1.0, 1e6])
def test_hubers_delta_follows_the_noise(unit):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 3))
    model = gdfast.fit(X, unit * (X @ [30, -20, 10] + rng.normal(size=5000)), loss="huber")
    assert model.loss.delta == pytest.approx(1.345 * unit, rel=0.05)


@dense_and_sparse
def test_wide_correlated_data_with_l1_takes_few_passes(store):
    X, y = draw(LOSSES["logistic"], 60, 700)
    model = gdfast.fit(store(X + 30 * X[:, :1]), y, loss="logistic", l1=1e-3, epochs=500)
    assert model.stop_reason == "converged"


def test_a_huge_sparse_matrix_is_never_made_dense():
    rng, size = np.random.default_rng(0), 200_000
    X = sparse.csr_array((np.ones(size), rng.permutation(size), np.arange(size + 1)), (size, size))
    y = rng.normal(size=size)
    model = gdfast.fit(X, y, l2=1 / size)
    assert_allclose(model.predict(X), (y + y.mean()) / 2, atol=1e-3)


@pytest.mark.parametrize("name", ["absolute", "quantile"])
def test_a_kink_is_solved_with_no_matrix_to_precondition_it(name, monkeypatch):
    X, y = draw(LOSSES[name], 120, 400)
    with_matrix = gdfast.fit(X, y, loss=LOSSES[name].loss, l2=0.01)
    monkeypatch.setattr(recipes, "LARGEST_SIDE", 1)
    monkeypatch.setattr(nearest_rows, "_MOST_CELLS", 0)
    model = gdfast.fit(X, y, loss=LOSSES[name].loss, l2=0.01)
    assert model.stop_reason == "converged"
    assert model.final_loss == pytest.approx(with_matrix.final_loss, rel=1e-4)


def test_targets_that_leave_no_finite_intercept_are_refused():
    x, labels = np.arange(6.0), np.arange(6) % 2
    with pytest.raises(ValueError, match="only one class"):
        gdfast.fit(x, labels, loss="logistic", l2=0.1, sample_weight=labels)
    with pytest.raises(ValueError, match="every count in y is 0"):
        gdfast.fit(x, np.zeros(6), loss="poisson")


def test_an_exact_fit_to_very_wide_correlated_columns_ends_promptly():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 100_000)) + 3 * rng.normal(size=(40, 1))
    y = X[:, :50].sum(axis=1)
    model = gdfast.fit(X, y, epochs=100)
    assert model.stop_reason == "converged"
    assert_allclose(model.predict(X), y, atol=1e-9)
