"""A run ends at the first rule that fires, and says which."""

import numpy as np
import pytest

import exact
import gdfast
import textbook
from gdfast import ConvergenceWarning, Stop
from loss_table import LOSSES
from samples import HOURS, MARKS, X_A, Y_A, assert_same_run, draw, draw_raw, line


def first_epoch_of(rule, threshold, history):
    """Counted from 1, in a textbook run that started from zero."""
    weights = np.column_stack([history.coef, history.intercept])
    if rule == "weight_change":
        fired = np.linalg.norm(np.diff(weights, axis=0, prepend=0.0), axis=1) < threshold
    elif rule == "gradient_change":
        changes = np.diff(history.gradient, axis=0, prepend=np.inf)
        fired = np.linalg.norm(changes, axis=1) < threshold
    else:
        small = np.linalg.norm(history.gradient, axis=1) < threshold
        fired = np.r_[False, small[1:] & small[:-1]]
    return np.flatnonzero(fired)[0] + 1


@pytest.mark.parametrize("rule", ["gradient_norm", "gradient_change", "weight_change"])
@pytest.mark.parametrize(
    "run", [{}, {"l2": 0.2}, {"optimizer": "momentum"}, {"batch_size": 20, "l2": 0.2}], ids=str
)
def test_a_rule_fires_at_the_epoch_that_the_textbook_gives(backend, rule, run):
    X, y = draw()
    run = run | {"learning_rate": lambda t: 0.1 * 0.99**t}
    threshold = 3e-2 if "batch_size" in run else 1e-3
    epochs = first_epoch_of(rule, threshold, textbook.train(X, y, epochs=300, **run).history)
    model = gdfast.fit(X, y, stop=Stop(**{rule: threshold}), backend=backend, **run)
    assert (model.stop_reason, model.epochs_run) == (rule, epochs)
    assert_same_run(model, gdfast.fit(X, y, epochs=epochs, backend=backend, **run), rtol=0)


def test_the_earliest_rule_wins():
    options = {"learning_rate": 0.05, "stop": Stop(gradient_norm=1e-9, weight_change=1e-2)}
    assert gdfast.fit(X_A, Y_A, **options).stop_reason == "weight_change"
    assert gdfast.fit(X_A, Y_A, epochs=2, **options).stop_reason == "epochs"


@pytest.mark.parametrize("rule", ["gradient_norm", "gradient_change", "weight_change"])
@pytest.mark.parametrize("optimizer", ["lbfgs", "adam"])
def test_rules_also_end_self_tuned_runs(rule, optimizer):
    X, y = draw(LOSSES["logistic"], 200)
    options = {"loss": "logistic", "optimizer": optimizer}
    model = gdfast.fit(X, y, stop=Stop(**{rule: 0.3}), **options)
    assert model.stop_reason == rule
    assert model.epochs_run < gdfast.fit(X, y, **options).epochs_run


@pytest.mark.parametrize("batch_size", [None, 1])
def test_seconds_ends_a_run_that_would_never_end(backend, batch_size):
    options = {"learning_rate": 1e-9, "epochs": 10**12, "batch_size": batch_size}
    model = gdfast.fit(*draw(rows=5000), stop=Stop(seconds=0.02), backend=backend, **options)
    assert model.stop_reason == "seconds"
    assert len(model.history) == model.epochs_run
    assert model.steps_run > 0


def test_given_epochs_all_run_even_past_the_optimum(backend):
    model = gdfast.fit(X_A, Y_A, learning_rate=0.2, epochs=2000, backend=backend)
    assert (model.stop_reason, model.epochs_run) == ("epochs", 2000)
    assert "falling" not in repr(model)


def test_repr_says_when_the_loss_was_still_falling():
    assert "still falling" in repr(gdfast.fit(HOURS, MARKS, learning_rate=0.02, epochs=100))


def test_a_rate_without_epochs_runs_until_converged(backend):
    model = gdfast.fit(HOURS, MARKS, learning_rate=0.05, backend=backend)
    assert (model.stop_reason, model.optimizer) == ("converged", "gd")
    assert exact.gap(model, HOURS[:, None], MARKS) <= 1e-6
    assert line(model) == pytest.approx((4.514286, 46.866667), rel=1e-3)


@pytest.mark.parametrize("run", [{}, {"learning_rate": 0.5}, {"optimizer": "nesterov"}], ids=str)
@pytest.mark.parametrize("tol", [1e-2, 1e-5, 1e-10])
def test_converged_means_within_tol_of_the_optimum(run, tol):
    row = LOSSES["logistic"]
    X, y = draw(row, 200)
    model = gdfast.fit(X, y, loss="logistic", stop=Stop(tol=tol), **run)
    assert model.stop_reason == "converged"
    assert exact.gap(model, X, y, row) <= tol


@pytest.mark.parametrize("run", [{}, {"optimizer": "adam"}, {"batch_size": 300}], ids=str)
def test_the_users_own_limit_is_named_and_is_no_warning(run):
    model = gdfast.fit(*draw_raw(LOSSES["hinge"]), loss="hinge", epochs=1, **run)
    assert (model.stop_reason, model.epochs_run) == ("epochs", 1)


def test_a_rate_too_small_to_arrive_warns_at_the_users_line():
    with pytest.warns(ConvergenceWarning, match="learning_rate") as caught:
        model = gdfast.fit(X_A, Y_A, learning_rate=1e-12)
    assert model.stop_reason == "epochs"
    assert [warning.filename for warning in caught] == [__file__]


def test_a_run_that_swings_for_ever_is_not_called_converged():
    with pytest.warns(ConvergenceWarning):
        model = gdfast.fit([1.0, 1.0], [2.0, 4.0], learning_rate=1.0, fit_intercept=False)
    assert model.stop_reason == "epochs"
    assert model.history.coef[-4:, 0].tolist() in ([0, 6, 0, 6], [6, 0, 6, 0])
