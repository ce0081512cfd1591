"""Runs that blow up, and the largest rate that does not."""

import pickle
import re

import numpy as np
import pytest

import gdfast
from gdfast import DivergenceError
from loss_table import LOSSES
from samples import HOURS, MARKS, X_A, Y_A, draw, draw_raw, every_layout


def test_a_blow_up_that_is_still_finite_names_the_rate_and_the_limit(backend):
    with pytest.raises(DivergenceError, match=r"0\.5\b.*0\.238") as caught:
        gdfast.fit(X_A, Y_A, learning_rate=0.5, epochs=30, backend=backend)
    result = caught.value.result
    assert (result.stop_reason, len(result.history)) == ("diverged", 30)
    assert 1e20 < result.final_loss < np.inf


@pytest.mark.parametrize(("epochs", "rate"), [(1000, 0.063), (None, 0.07)])
def test_the_students_diverge_just_past_their_limit(backend, epochs, rate):
    assert gdfast.max_learning_rate(HOURS, backend=backend) == pytest.approx(0.0625618, abs=1e-7)
    options = {"epochs": epochs, "backend": backend}
    assert gdfast.fit(HOURS, MARKS, learning_rate=0.0621, **options).final_loss < 0.46
    with pytest.raises(DivergenceError, match=r"0\.0626"):
        gdfast.fit(HOURS, MARKS, learning_rate=rate, **options)


@every_layout
@pytest.mark.parametrize("batch_size", [None, 1, 8])
def test_overflow_ends_a_run_at_once(backend, store, batch_size):
    X, y = draw()
    options = {"learning_rate": 1e6, "epochs": 10**9, "batch_size": batch_size}
    model = gdfast.fit(store(X), y, on_divergence="return", backend=backend, **options)
    assert model.stop_reason == "diverged"
    assert model.epochs_run < 30
    assert "diverged" in repr(model)


@pytest.mark.parametrize("name", ["squared", "poisson", "logistic", "softmax", "huber", "absolute"])
@pytest.mark.parametrize("optimizer", ["gd", "momentum", "nesterov"])
@pytest.mark.parametrize("batch_size", [None, 1, 16])
def test_the_rate_that_the_error_suggests_works(name, optimizer, batch_size):
    row = LOSSES[name]
    X, y = draw_raw(row)
    options = {"loss": row.loss, "optimizer": optimizer, "batch_size": batch_size, "epochs": 50}
    with pytest.raises(DivergenceError, match="learning_rate=10") as caught:
        gdfast.fit(X, y, learning_rate=10, **options)
    rate = float(re.search(r"try (\d+(\.\d+)?(e[-+]\d+)?)", str(caught.value))[1])
    assert gdfast.fit(X, y, learning_rate=rate, **options).stop_reason == "epochs"


def test_one_target_that_blows_up_is_enough():
    with pytest.raises(DivergenceError):
        gdfast.fit(X_A, np.column_stack([0 * Y_A, Y_A]), learning_rate=0.5, epochs=30)


def test_a_blow_up_is_not_hidden_by_a_stop_rule():
    with pytest.raises(DivergenceError):
        gdfast.fit(X_A, Y_A, learning_rate=0.5, stop=gdfast.Stop(weight_change=1e-6))


def test_noise_around_a_warm_start_is_not_divergence(backend):
    X, noise = draw(rows=200)
    y = X @ [3.0, -2.0, 1.0] + 1e-3 * noise[::-1]
    options = {"learning_rate": 0.15, "batch_size": 1, "epochs": 3, "init": gdfast.fit(X, y)}
    assert gdfast.fit(X, y, backend=backend, **options).stop_reason == "epochs"


@pytest.mark.parametrize("epochs", range(100, 400, 23))
def test_rounding_on_an_exact_fit_is_not_divergence(backend, epochs):
    X, _ = draw()
    options = {"learning_rate": 0.3, "epochs": epochs, "backend": backend}
    assert gdfast.fit(X, X @ [0.1, 0.7, -3.0] + 0.3, **options).final_loss < 1e-20


def test_an_adaptive_rule_may_end_on_a_spike():
    model = gdfast.fit(X_A, Y_A, optimizer="adam", learning_rate=1000.0, epochs=1)
    assert (model.stop_reason, model.final_loss > 1e6) == ("epochs", True)


def test_the_error_crosses_a_process_boundary_with_its_result():
    with pytest.raises(DivergenceError) as caught:
        gdfast.fit(X_A, Y_A, learning_rate=0.5, epochs=30)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (str(copy), copy.result.final_loss) == (
        str(caught.value),
        caught.value.result.final_loss,
    )


@every_layout
@pytest.mark.parametrize("columns", [3, 300])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_limit_is_two_over_the_largest_curvature(backend, store, columns, fit_intercept):
    X, weight = draw(columns=columns, density=0.5)[0] + 0.1, np.arange(50.0)
    design = np.column_stack([X, np.full(50, fit_intercept)])
    hessian = 2 * design.T * weight @ design / weight.sum() + np.diag([0.6] * columns + [0])
    options = {"sample_weight": weight, "l2": 0.3, "fit_intercept": fit_intercept}
    limit = gdfast.max_learning_rate(store(X), backend=backend, **options)
    assert limit == pytest.approx(2 / np.linalg.eigvalsh(hessian)[-1], rel=1e-8)
