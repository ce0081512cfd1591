"""A named optimizer or a batch size, with no rate, ends near the optimum of raw data."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import exact
import gdfast
import textbook
from loss_table import LOSSES, every_loss
from samples import FIRST_ORDER, WIDE, dense_and_sparse, draw, draw_raw, every_layout


def assert_within(tol, X, y, row, run, *, store=np.asarray, **objective):
    model = gdfast.fit(store(X), y, loss=row.loss, **run, **objective)
    assert model.stop_reason == "converged"
    assert exact.gap(model, X, y, row, **objective) <= tol
    reached = textbook.objective(X, y, model.coef, model.intercept, row, **objective)
    assert model.final_loss == pytest.approx(reached, rel=1e-9)
    return model


@dense_and_sparse
@every_loss
@pytest.mark.parametrize("optimizer", FIRST_ORDER)
@pytest.mark.parametrize("batch_size", [None, 1, 32])
def test_every_optimizer_reaches_its_default_tolerance(store, row, optimizer, batch_size):
    tol = 1e-2 if batch_size else max(1e-6, row.tol)
    run = {"optimizer": optimizer, "batch_size": batch_size}
    assert_within(tol, *draw_raw(row), row, run, store=store)


@every_layout
@pytest.mark.parametrize(("name", "optimizer"), [("squared", "gd"), ("logistic", "adam")])
def test_every_backend_tunes_itself(backend, store, name, optimizer):
    run = {"optimizer": optimizer, "batch_size": 32, "backend": backend}
    X, y = draw(LOSSES[name], 400, WIDE, density=0.5)
    assert_within(1e-2, X * np.geomspace(0.01, 1000, WIDE), y, LOSSES[name], run, store=store)


@dense_and_sparse
@every_loss
@pytest.mark.parametrize("optimizer", ["gd", "nesterov", "adam"])
def test_penalties_weights_and_offsets_keep_their_meaning(store, row, optimizer):
    X, y = draw(row, 400, WIDE, density=0.3)
    rng = np.random.default_rng(1)
    objective = {
        "sample_weight": rng.exponential(size=len(y)) ** 2,
        "offset": rng.normal(0, 0.5, (len(y), *row.shapes(WIDE)[1])),
        "l1": 0.01,
        "l2": 0.0 if row.loss.is_kinked else 0.01,
    }
    run = {"optimizer": optimizer, "batch_size": 16}
    assert_within(1e-2, X * np.geomspace(0.01, 100, WIDE), y, row, run, store=store, **objective)


@pytest.mark.parametrize("optimizer", FIRST_ORDER)
@pytest.mark.parametrize("name", ["squared", "poisson", "logistic"])
def test_a_row_of_high_leverage_does_not_blow_up_single_row_steps(name, optimizer):
    X, y = draw(LOSSES[name], 1000)
    X[500, 0] = 1e4
    assert_within(1e-2, X, y, LOSSES[name], {"optimizer": optimizer, "batch_size": 1})


def test_sorted_rows_converge_without_a_shuffle():
    X, y = draw_raw()
    order = np.argsort(y)
    assert_within(1e-2, X[order], y[order], LOSSES["squared"], {"batch_size": 8, "shuffle": False})


def test_a_tighter_tolerance_is_honoured():
    run = {"batch_size": 32, "stop": gdfast.Stop(tol=1e-5)}
    assert assert_within(1e-5, *draw_raw(), LOSSES["squared"], run).optimizer == "gd"


@pytest.mark.parametrize("optimizer", FIRST_ORDER)
def test_l1_gives_exact_zeros(optimizer):
    X, y = draw(rows=200, columns=WIDE)
    expected = gdfast.fit(X, y, l1=0.3).coef == 0.0
    assert expected.any()
    assert_array_equal(gdfast.fit(X, y, l1=0.3, optimizer=optimizer).coef == 0.0, expected)


@pytest.mark.parametrize("run", [{}, {"optimizer": "adam"}, {"batch_size": 8}], ids=str)
def test_history_is_in_the_datas_own_units(run):
    X, y = draw_raw(LOSSES["logistic"])
    model = gdfast.fit(X, y, loss="logistic", **run)
    history = model.history
    assert len(history.loss) == len(history.coef) == model.epochs_run
    assert history.coef[-1] == pytest.approx(model.coef)
    assert history.intercept[-1] == pytest.approx(model.intercept)
    assert history.loss[-1] == pytest.approx(model.final_loss, rel=0.2)
