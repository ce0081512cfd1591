import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from gdfast import ConvergenceWarning, DivergenceError, Stop, fit, sweep
from gdfast.schedules import StepDecay

HOURS, MARKS = [1, 2, 3, 4, 5, 6], [52, 55, 61, 64, 70, 74]
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(150, 4)) * (RANDOM.random((150, 4)) < 0.6)
Y = X @ [1.0, -2.0, 0.0, 0.5] + RANDOM.normal(size=150)
LABELS = np.digitize(Y, [-1, 1])


def assert_equals_lone_fits(X, y, rates, **options):
    models = sweep(X, y, rates, **options)
    assert models.learning_rates == tuple(rates)
    for model, rate in zip(models, rates, strict=True):
        lone = fit(X, y, learning_rate=rate, on_divergence="return", **options)
        assert model.stop_reason == lone.stop_reason
        if lone.stop_reason != "diverged":
            assert (model.epochs_run, model.steps_run) == (lone.epochs_run, lone.steps_run)
            assert model.final_loss == pytest.approx(lone.final_loss, rel=1e-9)
            assert_allclose(model.coef, lone.coef, rtol=1e-9, atol=1e-12)
            assert_allclose(model.intercept, lone.intercept, rtol=1e-9, atol=1e-12)
            assert_allclose(model.history.loss, lone.history.loss, rtol=1e-9)
            assert_array_equal(model.history.learning_rate, lone.history.learning_rate)
    return models


@pytest.mark.parametrize("batch_size", [None, 16])
@pytest.mark.parametrize(
    ("y", "options"),
    [
        (Y, {"l2": 0.01}),
        (np.column_stack([Y, -Y]), {"optimizer": "nesterov", "l1": 0.05}),
        (Y > 0, {"loss": "logistic", "optimizer": "adam", "sample_weight": 1 + LABELS}),
        (LABELS, {"loss": "softmax", "init": "random"}),
        (LABELS, {"loss": "poisson", "offset": 0.1 * X[:, 0], "fit_intercept": False}),
        (np.column_stack([Y, 3 * Y]), {"loss": "huber"}),
    ],
)
def test_each_model_equals_the_lone_fit(backend, y, options, batch_size):
    options = {"epochs": 5, "batch_size": batch_size, "backend": backend, **options}
    assert_equals_lone_fits(X, y, [0.03, 0.001, 0.01], **options)


@given(st.lists(st.floats(1e-4, 0.02), min_size=1, max_size=12), st.sampled_from([None, 1, 40]))
def test_any_rates_on_sparse_rows_equal_their_lone_fits(rates, batch_size):
    assert_equals_lone_fits(sparse.csr_array(X), Y, rates, l2=0.1, epochs=3, batch_size=batch_size)


@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("batch_size", [None, 1])
def test_a_rate_that_overflows_does_not_disturb_the_rest(backend, hold, batch_size):
    options = {"epochs": 8, "l2": 0.01, "batch_size": batch_size, "backend": backend}
    models = assert_equals_lone_fits(hold(X), Y, [0.01, 1e60, 0.02], **options)
    assert [model.stop_reason for model in models] == ["epochs", "diverged", "epochs"]


@pytest.mark.parametrize("stop", [None, Stop(weight_change=1e-4), Stop(gradient_norm=1e-2)])
def test_each_model_stops_in_its_own_time(stop):
    models = assert_equals_lone_fits(HOURS, MARKS, [0.02, 0.05, 0.07], stop=stop)
    assert models[0].epochs_run > models[1].epochs_run
    assert models[2].stop_reason == "diverged"


@pytest.mark.parametrize("batch_size", [None, 25])
def test_chunks_are_swept_and_validated_like_a_table(batch_size):
    chunks = [(X[start : start + 50], Y[start : start + 50]) for start in (0, 50, 100)]
    options = {"epochs": 6, "batch_size": batch_size, "shuffle": False, "validation": (X, -Y)}
    chunked = sweep(lambda: chunks, None, [0.1, 1e60], **options)
    lone = fit(X, Y, learning_rate=0.1, **options)
    assert_allclose(chunked.best.history.validation_loss, lone.history.validation_loss)
    assert chunked[1].stop_reason == "diverged"


def test_best_is_the_lowest_loss():
    models = sweep(HOURS, MARKS, np.array([0.07, 0.05, 0.001]), epochs=200)
    assert (models.best, models.best_rate) == (models[1], 0.05)
    assert repr(models).splitlines()[2].split()[-2:] == ["epochs", "(best)"]


@pytest.mark.parametrize("stop", [None, Stop(patience=2)])
def test_best_is_chosen_on_validation_if_there_is_any(stop):
    rates, held_out = [0.2, 0.01, 0.0001], (X, 0.3 * Y)
    models = assert_equals_lone_fits(X, Y, rates, epochs=30, validation=held_out, stop=stop)
    assert models.best is min(models, key=lambda model: model.evaluate(*held_out))
    assert models.best_rate == 0.01


def test_with_no_sound_model_best_says_what_would_work():
    models = sweep(HOURS, MARKS, [1.0, 0.07], epochs=50)
    assert "(best)" not in repr(models)
    with pytest.raises(DivergenceError, match=r"every rate diverged.*=0\.07.*below 0\.0626"):
        _ = models.best


def test_only_a_best_model_that_fell_short_is_warned_of():
    assert sweep(HOURS, MARKS, [1e-7, 0.05])[0].stop_reason == "epochs"
    with pytest.warns(ConvergenceWarning, match="had not converged"):
        sweep(HOURS, MARKS, [1e-7, 1e-6])


def test_a_swept_model_resumes_at_its_own_rate():
    options = {"optimizer": "adam", "batch_size": 20}
    swept = pickle.loads(pickle.dumps(sweep(X, Y, [0.1, 0.01], epochs=3, **options)))
    lone = fit(X, Y, learning_rate=0.01, epochs=6, **options)
    assert_allclose(swept[1].resume(X, Y, epochs=3).coef, lone.coef, rtol=1e-10)


def test_a_callback_stops_one_model_at_a_time():
    models = sweep(X, Y, [0.001, 0.1], epochs=20, callback=lambda model: model.final_loss < 2)
    assert [model.stop_reason for model in models] == ["epochs", "callback"]


def test_ctrl_c_keeps_every_model():
    def press(model):
        if model.epochs_run == 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as caught:
        sweep(X, Y, [0.01, 0.1], callback=press)
    for model, rate in zip(caught.value.result, [0.01, 0.1], strict=True):
        assert model.stop_reason == "interrupted"
        assert_allclose(model.coef, fit(X, Y, learning_rate=rate, epochs=4).coef)


def test_a_bad_cell_is_not_mistaken_for_divergence():
    with pytest.raises(ValueError, match=r"NaN.*row 2"):
        sweep([1, 2, np.nan], [1, 2, 3], [0.01, 0.1], epochs=3)


@pytest.mark.parametrize(
    ("rates", "options", "error", "message"),
    [
        (0.1, {}, TypeError, "list of numbers"),
        (None, {}, TypeError, r"missing.*sweep\(chunks, learning_rates="),
        ([], {}, ValueError, "from 1 to 1,024"),
        (range(1, 10**12), {}, ValueError, "from 1 to 1,024"),
        ([0.1, 0], {}, ValueError, r"learning_rates\[1\]"),
        ([StepDecay(0.1, 0.5, 1)], {}, TypeError, "must be a number"),
        ([0.1], {"optimizer": "lbfgs"}, ValueError, "finds its own steps"),
        ([0.1], {"learning_rate": 0.1}, TypeError, "no option 'learning_rate'"),
    ],
)
def test_bad_rates_are_named(rates, options, error, message):
    with pytest.raises(error, match=message):
        sweep(X, Y, rates, **options)


def test_chunks_need_no_y():
    (model,) = sweep(lambda: [(X[:20], Y[:20]), (X[20:], Y[20:])], learning_rates=[0.01], epochs=1)
    assert_allclose(model.coef, 0.01 * 2 * X.T @ Y / len(Y))
