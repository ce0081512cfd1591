"""Tiny problems whose optima can be worked out by hand, fitted with no learning rate."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pytest import approx  # noqa: PT013

import gdfast
from gdfast.losses import Quantile
from samples import FIRST_ORDER, HOURS, MARKS, X_A, Y_A, line

GROUPS = [0, 0, 1, 1]
WEIGHTS, WEIGHTED_LINE = np.array([3.0, 1, 0, 1]), (57 / 34, 18 / 17)
CASES = {
    "plain": (X_A, Y_A, {}, (1.4, 0.9)),
    "six_students": (HOURS, MARKS, {}, (4.514286, 46.866667)),
    "seven_students": ([*HOURS, 8], [*MARKS, 90], {}, (5.290984, 44.651639)),
    "unscaled": ([800, 1500, 2200, 3000], [140e3, 245e3, 350e3, 470e3], {}, (150, 20000)),
    "start_that_ignores_l2": (X_A, Y_A, {"l2": 0.5, "init": ([1.4], 0.9)}, (1, 1.5)),
    "l1": (X_A, Y_A, {"l1": 1}, (1, 1.5)),
    "l1_that_removes_the_slope": (X_A, Y_A, {"l1": 4}, (0, 3)),
    "intercept_is_not_penalised": (X_A, Y_A + 1000, {"l2": 0.5}, (1, 1001.5)),
    "l2_is_in_the_datas_units": (10 * X_A, Y_A, {"l2": 50}, (0.1, 1.5)),
    "no_intercept": (X_A, Y_A, {"fit_intercept": False}, (25 / 14, 0)),
    "weights": (X_A, Y_A, {"sample_weight": WEIGHTS}, WEIGHTED_LINE),
    "huge_weights": (X_A, Y_A, {"sample_weight": 1e6 * WEIGHTS}, WEIGHTED_LINE),
    "wild_y_of_no_weight": (X_A, [1, 3, 1e9, 6], {"sample_weight": WEIGHTS}, WEIGHTED_LINE),
    "wild_x_of_no_weight": ([0, 1, 1e9, 3], Y_A, {"sample_weight": WEIGHTS}, WEIGHTED_LINE),
    "offset": (X_A, Y_A, {"offset": X_A + 2}, (0.4, -1.1)),
    "poisson": (GROUPS, [0, 2, 3, 5], {"loss": "poisson"}, (np.log(4), 0)),
    "exposure": (GROUPS, Y_A, {"loss": "poisson", "offset": np.log([1, 3, 1, 1])}, (np.log(4), 0)),
    "logistic": ([0, 0, 1, 1, 1], [0, 1, 0, 1, 1], {"loss": "logistic"}, (np.log(2), 0)),
    "one_row": ([2.0], [5.0], {}, (0, 5)),
    "constant_y": (X_A, [7, 7, 7, 7], {}, (0, 7)),
    "zero_y": (X_A, [0, 0, 0, 0], {}, (0, 0)),
    "zero_x": ([0, 0, 0, 0], Y_A, {}, (0, 3)),
}


@pytest.mark.parametrize(("x", "y", "options", "expected"), CASES.values(), ids=CASES)
def test_the_default_finds_the_known_optimum(backend, x, y, options, expected):
    model = gdfast.fit(x, y, backend=backend, **options)
    assert line(model) == approx(expected, rel=1e-9, abs=1e-6)
    assert (model.stop_reason, model.optimizer) == ("converged", "lbfgs")


@pytest.mark.parametrize("optimizer", FIRST_ORDER)
@pytest.mark.parametrize(("x", "y", "options", "expected"), CASES.values(), ids=CASES)
def test_no_optimizer_moves_the_optimum(backend, optimizer, x, y, options, expected):
    model = gdfast.fit(x, y, optimizer=optimizer, backend=backend, **options)
    # A gap of 1e-6 in the objective leaves about its square root in the weights.
    assert line(model) == approx(expected, rel=5e-3, abs=5e-3)
    assert (model.stop_reason, model.optimizer) == ("converged", optimizer)


@pytest.mark.parametrize("optimizer", FIRST_ORDER)
def test_no_optimizer_moves_the_l1_optimum_at_a_given_rate(backend, optimizer):
    rate = 1.0 if optimizer == "adagrad" else gdfast.schedules.CosineDecay(0.05, 1000)
    options = {"optimizer": optimizer, "learning_rate": rate, "epochs": 1000}
    assert line(gdfast.fit(X_A, Y_A, l1=1, backend=backend, **options)) == approx((1, 1.5), 1e-6)


@pytest.mark.parametrize("optimizer", ["lbfgs", *FIRST_ORDER])
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1, 1e6), (1, 1e-8), (1e-20, 1)])
def test_units_change_neither_the_fit_nor_the_work(backend, optimizer, x_unit, y_unit):
    plain = gdfast.fit(X_A, Y_A, optimizer=optimizer, backend=backend)
    model = gdfast.fit(X_A * x_unit, Y_A * y_unit, optimizer=optimizer, backend=backend)
    assert model.final_loss / y_unit**2 == approx(1.05, rel=1e-6)
    assert_allclose(model.predict(X_A * x_unit) / y_unit, 1.4 * X_A + 0.9, atol=3e-3)
    assert model.epochs_run <= 2 * plain.epochs_run + 1


def test_a_timestamp_is_as_good_as_a_small_number(backend):
    model = gdfast.fit(X_A + 1.7e9, Y_A, backend=backend)
    assert model.coef == approx([1.4])
    assert_allclose(model.predict(X_A + 1.7e9), 1.4 * X_A + 0.9, atol=1e-5)


@pytest.mark.parametrize("optimizer", ["lbfgs", "gd", "adam"])
@pytest.mark.parametrize("constant", [0.1, 0.0, -1e12])
def test_a_constant_column_gets_no_coefficient(backend, optimizer, constant):
    X = np.column_stack([HOURS, np.full(6, constant)])
    model = gdfast.fit(X, MARKS, optimizer=optimizer, backend=backend)
    assert model.coef[1] == 0.0
    tol = 1e-6 if optimizer == "lbfgs" else 1e-3
    assert (model.coef[0], model.intercept) == approx((4.514286, 46.866667), rel=tol)


def test_collinear_columns_share_the_slope(backend):
    model = gdfast.fit(np.column_stack([X_A, X_A + 2]), Y_A, backend=backend)
    assert model.coef == approx([0.7, 0.7])


def test_a_column_of_ones_can_stand_in_for_the_intercept(backend):
    X = np.column_stack([X_A, np.ones(4)])
    assert gdfast.fit(X, Y_A, fit_intercept=False, backend=backend).coef == approx([1.4, 0.9])


def test_a_column_shaped_y_gives_a_row_of_coefficients(backend):
    model = gdfast.fit(X_A, Y_A[:, None], backend=backend)
    assert_allclose(model.coef, [[1.4]], strict=True)
    assert model.predict(X_A).shape == (4, 1)


@pytest.mark.parametrize("optimizer", ["lbfgs", *FIRST_ORDER])
def test_a_large_target_does_not_drown_a_small_one(backend, optimizer):
    model = gdfast.fit(
        X_A, np.column_stack([Y_A, -1e6 * Y_A]), optimizer=optimizer, backend=backend
    )
    errors = ((model.predict(X_A) / [1, -1e6] - Y_A[:, None]) ** 2).mean(axis=0)
    assert_allclose(errors, 1.05, rtol=1e-12 if optimizer == "lbfgs" else 1e-6)


def test_a_quantile_of_a_zero_column_is_the_quantile_of_y(backend):
    model = gdfast.fit(np.zeros(9), np.arange(1, 10), loss=Quantile(0.75), backend=backend)
    assert line(model) == approx((0, 7), rel=1e-3)


def test_poisson_predicts_the_mean_for_the_exposure(backend):
    model = gdfast.fit(GROUPS, Y_A, loss="poisson", offset=np.log([1, 3, 1, 1]), backend=backend)
    assert model.predict([0, 1], offset=np.log([5, 2])) == approx([5, 8])
    with pytest.raises(ValueError, match="offset"):
        model.predict([0, 1])


def test_float32_error_does_not_grow_with_rows(backend):
    x, y = (np.tile(values, 500_000).astype(np.float32) for values in (X_A + 5000, Y_A))
    model = gdfast.fit(x, y, backend=backend)
    assert model.coef.dtype == np.float64
    assert model.coef == approx([1.4], abs=1e-6)


def test_seven_hours_predict_78_and_a_half_marks(backend):
    mean_marks, slope = 376 / 6, 79 / 17.5
    model = gdfast.fit(HOURS, MARKS, backend=backend)
    assert model.predict([7]) == approx([mean_marks + 3.5 * slope], abs=1e-6)
    assert f"{model.predict([7])[0]:.1f}" == "78.5"


def test_softmax_predicts_the_labels_that_it_was_given(backend):
    x, y = np.repeat([0, 1, 2], 4), [7, 7, 7, -2, -2, -2, 7, 40, 40, 40, 40, -2]
    model = gdfast.fit(x, y, loss="softmax", backend=backend)
    assert model.predict([0, 1, 2]).tolist() == [7, -2, 40]


def test_one_wild_target_leaves_concrete_well_fitted_on_every_backend(shared_data, backend):
    table = np.loadtxt(shared_data / "tables" / "concrete.csv.gz", delimiter=",", skiprows=1)
    X, y = table[:, :-1], table[:, -1]
    model = gdfast.fit(X, np.r_[y[:-1], 1e9], loss="absolute", backend=backend)
    assert np.abs(X @ model.coef + model.intercept - y)[:-1].mean() == approx(8.04, abs=0.02)
