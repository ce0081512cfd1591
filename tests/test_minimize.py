import math
import pickle
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import rosen, rosen_der

import gdfast
from gdfast import ConvergenceWarning, DivergenceError, Stop, minimize
from gdfast.schedules import CosineDecay, StepDecay
from samples import FIRST_ORDER

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(103, 3)) * [1.0, 2.0, 0.5]
Y = X @ [1.0, -2.0, 3.0] + 0.5 + RANDOM.normal(size=103)


def parabola(w):
    return (w - 3) ** 2


def slope(w):
    return 2 * (w - 3)


def squared_error(w, X, y):
    residual = X @ w[:-1] + w[-1] - y
    return np.mean(residual**2), 2 * np.append(X.T @ residual, residual.sum()) / len(y)


def regress(data=(X, Y), **options):
    return minimize(squared_error, np.zeros(4), gradient=True, data=data, **options)


@pytest.mark.parametrize(
    ("function", "gradient"),
    [(parabola, slope), (parabola, None), (lambda w: (parabola(w), slope(w)), True)],
)
@pytest.mark.parametrize(
    ("rate", "printed"),
    [(0.1, "2.9654 0.0012"), (0.01, "0.9972 4.0113"), (1.1, "-112.0128 13227.9441")],
)
def test_the_parabola_comes_out_to_the_printed_digit(function, gradient, rate, printed):
    result = minimize(
        function, 0, gradient=gradient, learning_rate=rate, epochs=20, on_divergence="return"
    )
    assert isinstance(result.x, float)
    assert f"{result.x:.4f} {result.final_loss:.4f}" == printed
    assert result.stop_reason == ("diverged" if rate > 1 else "epochs")
    path = 3 - 3 * (1 - 2 * rate) ** np.arange(21)
    assert_allclose(result.history.x, path[1:], rtol=1e-7)
    assert_allclose(result.history.loss, parabola(path[:-1]), rtol=1e-7)


@pytest.mark.parametrize("epochs", [20, None])
def test_divergence_names_the_rate_and_one_that_works(epochs):
    with pytest.raises(DivergenceError, match=r"learning_rate=1\.1.*below 1: try 0\.5") as caught:
        minimize(parabola, 0.0, gradient=slope, learning_rate=1.1, epochs=epochs)
    assert caught.value.result.stop_reason == "diverged"
    assert caught.value.result.history.x[19] == pytest.approx(-112.0128, abs=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {"optimizer": "momentum", "learning_rate": 1.0},
        {"batch_size": 10, "learning_rate": 0.4},
        {"learning_rate": 1.0, "validation": (X, Y), "stop": Stop(patience=5)},
    ],
)
def test_a_blow_up_that_stays_finite_is_noticed(options):
    with pytest.raises(DivergenceError) as caught:
        regress(epochs=10, **options)
    assert 1e3 < caught.value.result.final_loss < math.inf


def test_noise_around_a_warm_start_is_not_divergence():
    rows = np.array([-1.0, 1.0] * 10)

    def excess(w, rows):
        return np.mean((w - rows) ** 2) - 1.0

    result = minimize(excess, 1e-6, data=rows, optimizer="sgd", learning_rate=0.3, epochs=30)
    assert result.stop_reason == "epochs"


def test_a_rate_just_under_the_limit_converges_in_time():
    result = minimize(parabola, 0.0, learning_rate=0.99)
    assert (result.stop_reason, result.x) == ("converged", pytest.approx(3, abs=1e-5))


def test_a_swing_is_never_called_converged(monkeypatch):
    monkeypatch.setattr("gdfast._minimize._CAP_CALLS", 1)
    with pytest.warns(ConvergenceWarning, match="too large to settle"):
        result = minimize(parabola, 0.0, gradient=slope, learning_rate=1.0)
    assert result.stop_reason == "epochs"
    assert set(result.history.x) == {0.0, 6.0}


@pytest.mark.parametrize("optimizer", FIRST_ORDER)
@pytest.mark.parametrize(
    "options",
    [
        {"learning_rate": 0.02},
        {"learning_rate": StepDecay(0.02, 0.5, every=7), "batch_size": 10, "seed": 5},
        {"learning_rate": CosineDecay(0.02, 30), "batch_size": 25, "shuffle": False},
    ],
)
def test_it_takes_the_same_steps_as_fit(optimizer, options):
    result = regress(optimizer=optimizer, epochs=6, **options)
    model = gdfast.fit(X, Y, optimizer=optimizer, epochs=6, **options)
    assert_allclose(result.x, [*model.coef, model.intercept], rtol=1e-10)
    assert_allclose(result.history.loss, model.history.loss, rtol=1e-10)
    assert_array_equal(result.history.learning_rate, model.history.learning_rate)
    assert result.final_loss == pytest.approx(model.final_loss, rel=1e-10)
    assert result.steps_run == model.steps_run


@pytest.mark.parametrize("batch_size", [None, 50])
@pytest.mark.parametrize("rule", ["gradient_norm", "gradient_change", "weight_change"])
def test_stop_rules_fire_when_fits_do(rule, batch_size):
    options = {"learning_rate": 0.002, "batch_size": batch_size, "shuffle": False}
    stop = Stop(**{rule: 1.0 if rule == "gradient_norm" else 0.01})
    result, model = regress(stop=stop, **options), gdfast.fit(X, Y, stop=stop, **options)
    assert (result.stop_reason, result.epochs_run) == (rule, model.epochs_run)


def test_slices_within_an_epoch_change_nothing(monkeypatch):
    options = {"optimizer": "adam", "learning_rate": 0.05, "batch_size": 7, "epochs": 3}
    whole = regress(**options)
    monkeypatch.setattr("gdfast._minimize.steps._SLICE_SECONDS", 0.0)
    sliced = regress(**options)
    assert_array_equal(sliced.x, whole.x)
    assert_array_equal(sliced.history.loss, whole.history.loss)


@pytest.mark.parametrize("gradient", [None, rosen_der])
@pytest.mark.parametrize("x0", [[-1.2, 1.0], [1.0, 1.0], [-30.0, 40.0], np.zeros(10)])
def test_with_no_rate_it_solves_rosenbrock(x0, gradient):
    result = minimize(rosen, x0, gradient=gradient)
    assert (result.stop_reason, result.optimizer) == ("converged", "lbfgs")
    assert_allclose(result.x, 1.0, atol=1e-6)
    assert result.epochs_run < 300


def test_adam_solves_rosenbrock_at_its_own_rate():
    result = minimize(rosen, [-1.2, 1.0], gradient=rosen_der, optimizer="adam")
    assert_allclose(result.x, 1.0, atol=1e-4)


@pytest.mark.parametrize("optimizer", FIRST_ORDER)
@pytest.mark.parametrize(("batch_size", "tol"), [(None, 1e-6), (8, 1e-2)])
@pytest.mark.parametrize("unit", [1.0, 1e4])
def test_every_optimizer_finds_its_own_rate(optimizer, batch_size, tol, unit):
    result = regress((X, unit * Y), optimizer=optimizer, batch_size=batch_size)
    lowest = np.linalg.lstsq(np.column_stack([X, np.ones(len(X))]), unit * Y)[1][0] / len(X)
    assert result.stop_reason == "converged"
    assert lowest * (1 - 1e-12) <= result.final_loss <= lowest * (1 + 1.1 * tol)


@given(
    centre=st.floats(-1e3, 1e3),
    scale=st.sampled_from([1e-12, 1.0, 1e12]),
    floor=st.sampled_from([-100.0, 0.0, 1.0]),
    optimizer=st.sampled_from(["lbfgs", "gd"]),
)
def test_the_answer_does_not_depend_on_units_or_a_constant(centre, scale, floor, optimizer):
    def bowl(x):
        return scale * ((x[0] - centre) ** 2 + 5 * (x[1] - 1) ** 2 + floor)

    result = minimize(bowl, [0.0, 0.0], optimizer=optimizer)
    assert result.stop_reason == "converged"
    assert_allclose(result.x, [centre, 1], atol=1e-5 if optimizer == "lbfgs" else 1e-2)


@pytest.mark.parametrize(
    ("function", "x0", "answer"),
    [
        (math.cosh, 70.0, 0.0),
        (lambda w: w**4, 5.0, 0.0),
        (lambda w: abs(w - 3), 0.0, 3.0),
        (lambda w: w - np.log(w), 1e-7, 1.0),
        (lambda w: -np.exp(-((w - 3) ** 2)), 0.0, 3.0),
    ],
)
def test_awkward_valleys(function, x0, answer):
    result = minimize(function, x0)
    assert (result.stop_reason, result.x) == ("converged", pytest.approx(answer, abs=1e-6))


def test_finite_differences_suit_a_float32_function():
    result = minimize(lambda w: np.float32(parabola(w) + 1), 0.0, learning_rate=0.1, epochs=20)
    assert result.x == pytest.approx(2.9654, abs=1e-3)


def test_each_start_finds_its_own_valley():
    left, _, right = sorted(np.roots([4, 0, -6, 1]))
    for options in ({}, {"learning_rate": 0.01}):
        ends = [minimize(lambda w: w**4 - 3 * w**2 + w, x0, **options).x for x0 in (-2, 2)]
        assert_allclose(ends, [left, right], atol=1e-3)


@pytest.mark.parametrize("options", [{}, {"learning_rate": 0.5}])
def test_a_function_with_no_bottom_says_so(options):
    with pytest.raises(DivergenceError, match="no lowest point"):
        minimize(lambda w: -w * w, 1.0, **options)


def test_x_keeps_its_shape_and_nothing_is_shared():
    target, x0, buffer = np.arange(6.0).reshape(2, 3), np.zeros((2, 3), order="F"), np.zeros((2, 3))

    def careless(x):
        x -= target
        return (x**2).sum(), np.multiply(x, 2.0, out=buffer)

    result = minimize(careless, x0, gradient=True)
    assert_allclose(result.x, target, atol=1e-9)
    assert result.history.x.shape == (result.epochs_run, 2, 3)
    assert not x0.any()


def test_a_large_problem_keeps_no_path():
    assert minimize(lambda x: x @ x, np.ones(129), gradient=lambda x: 2 * x).history.x is None


@pytest.mark.parametrize("hold", [pd.DataFrame, np.ndarray.tolist, sparse.coo_matrix])
def test_data_may_be_held_in_any_way(hold):
    options = {"learning_rate": 0.02, "batch_size": 10, "epochs": 2}
    assert_allclose(regress((hold(X), pd.Series(Y)), **options).x, regress(**options).x)


def test_a_large_table_is_never_passed_whole_under_mini_batches():
    rows, sizes = np.arange(10_000.0), []

    def spread(w, rows):
        sizes.append(len(rows))
        return np.mean((w - rows) ** 2)

    result = minimize(spread, 0.0, data=rows, batch_size=500, learning_rate=0.1, epochs=1)
    assert max(sizes) < len(rows)
    assert result.final_loss == pytest.approx(np.mean((result.x - rows) ** 2))


def test_patience_returns_the_best_epoch():
    result = regress(learning_rate=0.01, validation=(X, 0.5 * Y), stop=Stop(patience=3))
    losses = [squared_error(x, X, 0.5 * Y)[0] for x in result.history.x]
    assert_allclose(result.history.validation_loss, losses)
    assert (result.stop_reason, result.epochs_run) == ("patience", np.argmin(losses) + 4)
    assert_array_equal(result.x, result.history.x[-4])
    assert result.final_loss == pytest.approx(squared_error(result.x, X, Y)[0])


def test_a_callback_sees_the_result_so_far_and_can_stop_it():
    result = minimize(parabola, 0.0, learning_rate=0.1, callback=lambda now: now.final_loss < 1)
    assert (result.stop_reason, result.epochs_run) == ("callback", 5)  # 9 · 0.64⁵ = 0.97


@pytest.mark.parametrize("options", [{}, {"optimizer": "adam"}, {"learning_rate": 1e-4}])
def test_seconds_and_ctrl_c_keep_the_run_so_far(options):
    assert minimize(rosen, [-1.2, 1], stop=Stop(seconds=1e-9), **options).stop_reason == "seconds"
    calls = iter(range(100, -1, -1))

    def impatient(x):
        if next(calls, None) == 0:
            raise KeyboardInterrupt
        return rosen(x)

    with pytest.raises(KeyboardInterrupt) as caught:
        minimize(impatient, [-1.2, 1], **options)
    result = caught.value.result
    assert result.stop_reason == "interrupted"
    assert_array_equal(result.x, result.history.x[-1])
    assert result.final_loss == rosen(result.x) < rosen([-1.2, 1])


def test_a_result_pickles_without_its_function():
    result = minimize(lambda w: parabola(w), 0.0)
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)


@pytest.mark.parametrize("options", [{}, {"learning_rate": 0.1}, {"optimizer": "adam"}])
def test_an_uphill_gradient_is_refused(options):
    with pytest.raises(ValueError, match=r"uphill.*should be 6 but is -6"):
        minimize(parabola, 0.0, gradient=lambda w: -slope(w), **options)


@pytest.mark.parametrize("options", [{}, {"learning_rate": 0.1}])
def test_the_root_of_a_wrong_gradient_is_not_called_converged(options):
    with pytest.warns(ConvergenceWarning, match="check the gradient"):
        result = minimize(parabola, 0.0, gradient=lambda w: 2 * (w - 2), **options)
    assert result.stop_reason == "stalled"


def test_a_noisy_function_is_not_accused_of_a_wrong_gradient():
    noise = np.random.default_rng(0)
    for _ in range(50):
        result = minimize(
            lambda w: parabola(w) + noise.normal(), 0, gradient=slope, learning_rate=0.4, epochs=2
        )
        assert result.x == pytest.approx(2.88)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"gradient": lambda x: x[:, None]}, ValueError, r"shape \(2, 1\), but x has .* \(2,\)"),
        ({"gradient": lambda x: 1.0}, ValueError, r"gradient has the shape \(\)"),
        ({"gradient": lambda x: None}, TypeError, "gradient is None"),
        ({"gradient": lambda x: x * np.nan}, ValueError, "gradient is not finite at x0"),
        ({"gradient": np.ones(2)}, TypeError, "gradient must be a function"),
        ({"gradient": True}, TypeError, r"must return \(value, gradient\)"),
        ({"function": lambda x: (1.0, x)}, TypeError, "pass gradient=True"),
        ({"function": lambda x: x}, ValueError, "take the mean or the sum"),
        ({"function": lambda x: None}, TypeError, "real number, not None"),
        ({"function": lambda x: np.log(-x[0])}, ValueError, "nan at x0"),
        ({"function": 3}, TypeError, "must be callable"),
        ({"x0": [1, np.nan]}, ValueError, "x0 must hold one finite"),
        ({"x0": []}, ValueError, "x0 must hold one finite"),
        ({"batch_size": 2}, ValueError, "pass data="),
        ({"data": (X, Y[1:])}, ValueError, "same number of rows"),
        ({"data": (pd.Series(Y), pd.Series(Y)[::-1])}, ValueError, "different pandas indexes"),
        ({"data": (X, Y), "validation": (X[:, 1:], Y)}, ValueError, "rows of the same shapes"),
        *(
            ({"data": data}, TypeError, r"tuple of arrays in memory, such as data=\(X, y\)")
            for data in ([X, Y], {"X": X, "y": Y}, lambda: [(X, Y)])
        ),
        ({"jac": rosen_der}, TypeError, "Use gradient="),
    ],
)
def test_bad_input_is_named(changes, error, message):
    with pytest.raises(error, match=message):
        minimize(**{"function": rosen, "x0": [2.0, 2.0], **changes})


def test_a_validation_frames_columns_are_matched_by_name():
    frame = pd.DataFrame(X, columns=list("abc"))
    result = regress((frame, Y), validation=(frame[list("cab")], Y))
    lowest = np.linalg.lstsq(np.column_stack([X, np.ones(len(X))]), Y)[1][0] / len(X)
    assert result.history.validation_loss[-1] == pytest.approx(lowest)


def test_the_digits_network_classifies_held_out_rows():
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "digits_network.py"))
    assert example["main"]() > 0.95
