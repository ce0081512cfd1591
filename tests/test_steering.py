"""Validation, patience, callbacks, time limits, Ctrl-C and the progress bar."""

import io
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from gdfast import DivergenceError, Stop, fit
from gdfast._problem import Problem
from samples import X_A, Y_A

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(200, 3)) @ [[1.0, 0.8, 0.0], [0.0, 1.0, 0.5], [0.0, 0.0, 0.5]]
Y = X @ [1.0, -2.0, 3.0] + RANDOM.normal(size=200)
TRAIN, HELD_OUT = (X[:120], Y[:120]), (X[120:], 0.5 * Y[120:])

modes = pytest.mark.parametrize(
    "mode",
    [
        {"loss": "absolute"},
        {"optimizer": "gd"},
        {"optimizer": "adam", "batch_size": 16, "loss": "absolute"},
        {"learning_rate": 0.02},
        {"learning_rate": 0.01, "optimizer": "adam", "batch_size": 16},
    ],
    ids=["lbfgs", "tuned", "tuned batches", "rate", "rate and batches"],
)


@modes
def test_validation_loss_is_the_unpenalised_mean_after_each_epoch(mode, backend):
    options = {"l2": 0.1, "epochs": 6, "backend": backend, **mode}
    model = fit(*TRAIN, validation=HELD_OUT, **options)
    residuals = model.history.coef @ HELD_OUT[0].T + model.history.intercept[:, None] - HELD_OUT[1]
    power = 1 if "loss" in mode else 2
    assert_allclose(model.history.validation_loss, np.mean(abs(residuals) ** power, axis=1))
    assert_array_equal(model.coef, fit(*TRAIN, **options).coef)


@pytest.mark.parametrize(
    ("loss", "y"),
    [("softmax", np.array(list("abc"))[np.digitize(Y, [-1, 1])]), ("squared", np.c_[Y, -Y])],
)
def test_validation_takes_weights_offsets_and_columns_by_name(loss, y):
    frame, extra = pd.DataFrame(X, columns=list("abc")), {"offset": X[:, 0], "sample_weight": Y**2}
    validation = {"X": frame[["c", "a", "b"]], "y": y, **extra}
    model = fit(frame, y, loss=loss, offset=X[:, 0], validation=validation)
    assert model.history.validation_loss[-1] == pytest.approx(model.evaluate(X, y, **extra))


def test_a_wide_sparse_model_is_validated_and_keeps_its_best_weights():
    wide = sparse.random_array((200, 500), density=0.05, format="csr", random_state=0)
    held_out = wide[120:], Y[120:]
    model = fit(wide[:120], Y[:120], learning_rate=0.5, validation=held_out, stop=Stop(patience=2))
    assert (model.stop_reason, model.history.coef) == ("patience", None)
    assert model.evaluate(*held_out) == pytest.approx(model.history.validation_loss.min())


def test_slices_do_not_change_a_bit_of_the_validation_loss(backend):
    options = {"learning_rate": 0.02, "epochs": 150, "validation": HELD_OUT, "backend": backend}
    whole, stepwise = fit(*TRAIN, **options), fit(*TRAIN, callback=lambda _: None, **options)
    assert_array_equal(whole.history.validation_loss, stepwise.history.validation_loss)


def test_early_stopping_returns_the_best_epochs_weights(backend):
    model = fit(
        X_A, Y_A, learning_rate=0.02, validation=(X_A, -Y_A), stop=Stop(patience=3), backend=backend
    )
    assert (model.stop_reason, model.epochs_run) == ("patience", 4)
    assert_allclose([*model.coef, model.intercept], [0.25, 0.12])
    assert model.final_loss == pytest.approx(np.mean((0.25 * X_A + 0.12 - Y_A) ** 2))


@modes
@pytest.mark.parametrize("epochs", [5, None])
def test_patience_keeps_the_best_weights_however_the_run_ends(mode, epochs):
    model = fit(*TRAIN, epochs=epochs, validation=HELD_OUT, stop=Stop(patience=4), **mode)
    assert_array_equal(model.coef, model.history.coef[model.history.validation_loss.argmin()])


@given(patience=st.integers(1, 30), seed=st.integers(0, 100))
def test_patience_counts_epochs_since_the_best(patience, seed):
    options = {"learning_rate": 0.02, "batch_size": 2, "seed": seed, "epochs": 200}
    losses = fit(*TRAIN, validation=HELD_OUT, **options).history.validation_loss
    expected = next(n for n in range(1, 201) if n == 200 or n - 1 - losses[:n].argmin() >= patience)
    model = fit(*TRAIN, validation=HELD_OUT, stop=Stop(patience=patience), **options)
    assert model.epochs_run == expected


def test_a_rejected_line_search_trial_fires_no_rule():
    history = fit(*TRAIN, loss="absolute").history
    assert (np.diff(history.coef, axis=0) == 0).all(axis=1).any()
    stop = Stop(gradient_change=1e-300, weight_change=1e-300, patience=len(history) - 2)
    model = fit(*TRAIN, loss="absolute", validation=(TRAIN[0], -TRAIN[1]), stop=stop)
    assert model.stop_reason == "converged"


def test_resuming_under_patience_never_returns_worse_weights():
    steer = {"validation": HELD_OUT, "stop": Stop(patience=3)}
    first = fit(*TRAIN, learning_rate=0.02, **steer)
    second = first.resume(*TRAIN, **steer)
    assert second.epochs_run == first.epochs_run + 3
    assert_array_equal(second.coef, first.coef)


def test_patience_does_not_hide_a_blow_up():
    with pytest.raises(DivergenceError, match=r"0\.238"):
        fit(X_A, Y_A, learning_rate=0.5, validation=(X_A, Y_A), stop=Stop(patience=3))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"stop": Stop(patience=3)}, ValueError, "needs validation"),
        ({"validation": 0.2}, TypeError, r"validation must be \(X, y\)"),
        ({"validation": {"X": X, "y": Y, "weights": Y}}, TypeError, "keys.*'weights'"),
        ({"validation": (X[:, :2], Y)}, ValueError, "in validation, X has 2 columns"),
        ({"validation": ([[1, np.nan, 1]], [1])}, ValueError, "in validation, X .*row 0, column 1"),
        ({"validation": ([[1, 1, 1]], [np.inf])}, ValueError, "in validation, y has an infinite"),
        ({"validation": (X, Y), "offset": Y}, ValueError, r"validation=dict\(X=, y=, offset=\)"),
        *(
            ({"validation": chunks}, TypeError, r"cannot be chunks.*validation=\(X, y\)")
            for chunks in (
                lambda: [TRAIN, HELD_OUT],
                (lambda: [TRAIN], None),
                iter([TRAIN]),
                [TRAIN, HELD_OUT],
                [{"X": X, "y": Y}],
            )
        ),
        ({"delta": 1.0}, TypeError, r"Use loss=gdfast.losses.Huber\(delta="),
        ({"callback": [print]}, TypeError, "callback must be a function"),
        ({"progress": "yes"}, ValueError, "progress must be"),
        ({"verbose": 1}, TypeError, "Use progress="),
    ],
)
def test_bad_steering_is_named(options, error, message):
    with pytest.raises(error, match=message):
        fit(X, Y, **options)


@modes
def test_a_callback_gets_a_model_of_each_epoch(mode):
    seen = []
    model = fit(*TRAIN, epochs=5, callback=seen.append, **mode)
    assert [len(each.history) for each in seen] == [1, 2, 3, 4, 5]
    assert {each.stop_reason for each in seen} == {"running"}
    assert_array_equal([each.coef for each in seen], model.history.coef)
    assert_allclose([each.final_loss for each in seen], [each.evaluate(*TRAIN) for each in seen])
    assert_array_equal(model.coef, fit(*TRAIN, epochs=5, **mode).coef)


@modes
def test_a_callback_stops_the_run_by_returning_true(mode):
    model = fit(*TRAIN, callback=lambda model: model.epochs_run == 2, **mode)
    assert (model.stop_reason, model.epochs_run) == ("callback", 2)


def test_a_callback_that_returns_something_else_stops_nothing():
    log = io.StringIO()
    fit(*TRAIN, learning_rate=0.02, epochs=3, callback=lambda model: log.write("x"))
    assert log.getvalue() == "xxx"


def test_a_callback_costs_no_pass_that_it_does_not_ask_for(monkeypatch):
    passes, objective = [], Problem.objective
    monkeypatch.setattr(Problem, "objective", lambda *args: passes.append(1) or objective(*args))
    fit(*TRAIN, learning_rate=0.02, epochs=20, callback=lambda model: None)
    assert len(passes) == 1


@modes
def test_seconds_end_a_run_in_every_mode(mode):
    model = fit(*TRAIN, epochs=10**9, stop=Stop(seconds=1e-9), **mode)
    assert model.stop_reason == "seconds"
    assert model.final_loss == pytest.approx(model.evaluate(*TRAIN))


@modes
def test_ctrl_c_carries_the_model_so_far(mode):
    def press(model):
        if model.epochs_run == 2:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt) as caught:
        fit(*TRAIN, epochs=8, callback=press, **mode)
    model = caught.value.result
    assert (model.stop_reason, model.epochs_run) == ("interrupted", 2)
    assert_array_equal(model.coef, fit(*TRAIN, epochs=8, **mode).history.coef[1])
    assert model.final_loss == pytest.approx(model.evaluate(*TRAIN))


@pytest.mark.parametrize(
    ("during", "epochs"),
    [("gdfast._training.train.Descent", 0), ("gdfast._training.train.has_diverged", 7)],
)
def test_ctrl_c_before_the_first_epoch_or_after_the_last_loses_nothing(monkeypatch, during, epochs):
    monkeypatch.setattr(during, lambda *_: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt) as caught:
        fit(*TRAIN, learning_rate=0.02, epochs=7)
    model = caught.value.result
    assert (model.stop_reason, model.epochs_run) == ("interrupted", epochs)
    assert model.final_loss == pytest.approx(model.evaluate(*TRAIN))


@pytest.mark.slow
@pytest.mark.parametrize("batch_size", [None, 1])
def test_a_long_fit_heeds_the_clock_and_ctrl_c_promptly(backend, batch_size):
    table = np.random.default_rng(0).normal(size=(200_000, 20))
    data = table, table[:, 0] > 0
    options = {"loss": "logistic", "learning_rate": 1e-4, "batch_size": batch_size}
    options |= {"epochs": 10**9, "backend": backend, "validation": data}
    fit(*data, stop=Stop(seconds=1e-9), **options)  # compiles

    started = time.perf_counter()
    assert fit(*data, stop=Stop(seconds=0.3), **options).stop_reason == "seconds"
    assert 0.3 <= time.perf_counter() - started < 0.8

    started = time.perf_counter()
    threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt) as caught:
        fit(*data, **options)
    assert time.perf_counter() - started < 0.8
    assert caught.value.result.evaluate(*data) < np.log(2)


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


def shown_on(stream, monkeypatch, delay, **options):
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr("gdfast._training.progress.DELAY_SECONDS", delay)
    return fit(*TRAIN, learning_rate=0.02, **options), stream.getvalue().rpartition("\r")[2]


@pytest.mark.parametrize("stream", [Terminal, Notebook])
def test_the_bar_shows_the_loss_and_the_time_left(monkeypatch, stream):
    model, line = shown_on(stream(), monkeypatch, 0.0, epochs=50, validation=HELD_OUT)
    loss, validation = model.history.loss[-1], model.history.validation_loss[-1]
    assert line.startswith("100%")
    assert f"epoch 50/50, loss {loss:.6g}, validation loss {validation:.6g}, 00:00 left\n" in line


def test_an_open_ended_run_promises_no_end(monkeypatch):
    model, line = shown_on(Terminal(), monkeypatch, 0.0)
    assert line.startswith(f"epoch {model.epochs_run:,}, loss ")
    assert "left" not in line


@pytest.mark.parametrize(
    ("stream", "delay", "progress", "is_shown"),
    [
        (io.StringIO, 0.0, "auto", False),
        (Terminal, 1e6, "auto", False),
        (Terminal, 0.0, False, False),
        (io.StringIO, 1e6, True, True),
    ],
)
def test_the_bar_is_silent_in_pipes_and_for_short_runs(
    monkeypatch, stream, delay, progress, is_shown
):
    assert bool(shown_on(stream(), monkeypatch, delay, epochs=5, progress=progress)[1]) == is_shown


def test_a_run_without_a_bar_or_a_plot_imports_neither_library():
    code = (
        "import gdfast, sys; gdfast.sweep([1, 2], [1, 2], [0.1], epochs=3, progress=False);"
        "assert not {'tqdm', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_vectorized_schedule_that_starts_on_a_whole_number_is_not_truncated():
    model = fit(X, Y, learning_rate=np.vectorize(lambda t: 0 if t < 2 else 0.1), epochs=4)
    assert_array_equal(model.history.learning_rate, [0, 0, 0.1, 0.1])
