"""Many batch epochs of squared loss run on a compressed problem, with the same iterates."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gdfast
import textbook
from gdfast._solvers import compress
from samples import FIRST_ORDER, WIDE, assert_same_run, draw, every_layout

ROWS, EPOCHS = 8000, 150


@pytest.fixture(autouse=True)
def must_compress(monkeypatch):
    results, original = [], compress.compress

    def watched(problem):
        results.append(original(problem))
        return results[-1]

    monkeypatch.setattr(compress, "compress", watched)
    yield
    assert results
    assert all(small.source.rows < 100 for small in results)


def both_runs(X, y, store=np.asarray, backend="auto", **options):
    options = {"learning_rate": 0.2 * gdfast.max_learning_rate(X), "epochs": EPOCHS} | options
    return gdfast.fit(store(X), y, backend=backend, **options), textbook.train(X, y, **options)


@every_layout
def test_history_and_weights_match_the_plain_loop(backend, store):
    model, plain = both_runs(*draw(rows=ROWS, columns=WIDE), store, backend)
    assert_same_run(model, plain)
    assert_allclose(model.history.coef, plain.history.coef, atol=1e-11)
    assert (model.epochs_run, model.steps_run) == (EPOCHS, EPOCHS)


@pytest.mark.parametrize("optimizer", FIRST_ORDER)
def test_every_option_survives_compression(optimizer):
    rng = np.random.default_rng(1)
    X, y = draw(rows=ROWS, columns=WIDE)
    Y = np.column_stack([y, 5 + X[:, 0] ** 2])
    options = {"sample_weight": rng.integers(0, 3, ROWS), "offset": rng.normal(size=Y.shape)}
    rate = gdfast.schedules.ExponentialDecay(0.01, 0.99)
    runs = both_runs(X, Y, optimizer=optimizer, l1=0.05, l2=0.1, learning_rate=rate, **options)
    assert_same_run(*runs)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(("x_shift", "y_shift"), [(1e6, 0.0), (0.0, 1e6), (1.7e9, 1e3)])
def test_data_far_from_zero(x_shift, y_shift, fit_intercept):
    X, y = draw(rows=ROWS, columns=WIDE)
    assert_same_run(*both_runs(X + x_shift, y + y_shift, fit_intercept=fit_intercept))


@pytest.mark.parametrize("noise", [1e-5, 1e-10, 0.0])
def test_near_exact_data_keeps_its_tiny_loss(noise):
    X, y = draw(rows=ROWS, columns=WIDE)
    model, plain = both_runs(X, X @ np.arange(WIDE) + 2 + noise * y[::-1])
    # Each residual carries the rounding of its score, in the plain loop too.
    assert_allclose(np.sqrt(model.history.loss), np.sqrt(plain.history.loss), 1e-9, atol=1e-13)
    assert_allclose(model.coef, plain.coef, atol=1e-12)


def test_constant_and_collinear_columns():
    X, y = draw(rows=ROWS, columns=WIDE)
    X[:, 0], X[:, 1], X[:, 2] = 0.0, 0.1, X[:, 3] - X[:, 4]
    X[:, 5] = X[:, 6] + 1e-9 * X[:, 5]
    assert_same_run(*both_runs(X, y, init=(np.ones(WIDE), -1.0)))


def test_an_open_ended_run_switches_over_without_a_seam():
    X, y = draw(rows=ROWS, columns=WIDE)
    model = gdfast.fit(X, y, learning_rate=0.005, stop=gdfast.Stop(gradient_norm=0.02))
    plain = textbook.train(X, y, learning_rate=0.005, epochs=model.epochs_run)
    assert_same_run(model, plain)
    is_small = np.linalg.norm(plain.history.gradient[-3:], axis=1) < 0.02
    assert is_small.tolist() == [False, True, True]


def test_divergence_is_still_noticed():
    X, y = draw(rows=ROWS, columns=WIDE)
    with pytest.raises(gdfast.DivergenceError):
        gdfast.fit(X, y, learning_rate=1.05 * gdfast.max_learning_rate(X), epochs=EPOCHS)
