"""Given a learning rate, `fit` follows the textbook recurrence step for step."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import gdfast
import textbook
from gdfast import optimizers, schedules
from loss_table import LOSSES, SQUARED, every_loss
from samples import (
    FIRST_ORDER,
    HOURS,
    MARKS,
    NARROW,
    WIDE,
    X_A,
    Y_A,
    assert_same_run,
    dense_and_sparse,
    draw,
    every_layout,
    line,
)

STUDENTS_TABLE = [
    (1, 9.30, 2.51, 3987.00),
    (101, 9.36, 26.14, 84.36),
    (1001, 4.52, 46.84, 0.45),
    (5001, 4.51, 46.87, 0.45),
]


def assert_follows_textbook(backend, store, X, y, row=SQUARED, *, theirs=None, **options):
    """`theirs` holds the options that the textbook spells another way."""
    options = {"learning_rate": 0.02, "epochs": 3} | options
    model = gdfast.fit(store(X), y, loss=row.loss, backend=backend, **options)
    expected = textbook.train(X, y, row, **options | (theirs or {}))
    assert_same_run(model, expected)
    assert_allclose(model.history.learning_rate, expected.history.learning_rate, rtol=1e-12)
    if model.coef.size < 100:
        assert_allclose(model.history.coef, expected.history.coef, rtol=1e-9, atol=1e-11)
        assert_allclose(model.history.intercept, expected.history.intercept, rtol=1e-9, atol=1e-11)
    assert (model.epochs_run, model.steps_run) == (options["epochs"], expected.steps_run)
    assert (model.stop_reason, model.backend) == ("epochs", backend)
    return model, expected


@pytest.mark.parametrize(("epochs", "coef", "intercept", "loss"), STUDENTS_TABLE)
def test_six_students_match_the_printed_table(backend, epochs, coef, intercept, loss):
    model = gdfast.fit(HOURS, MARKS, learning_rate=0.02, epochs=epochs, backend=backend)
    found = (*line(model), model.history.loss[-1])
    assert found == pytest.approx((coef, intercept, loss), abs=0.005)


def test_one_run_holds_the_whole_table_in_its_history(backend):
    model = gdfast.fit(HOURS, MARKS, learning_rate=0.02, epochs=5001, backend=backend)
    history = model.history
    found = np.column_stack([history.coef, history.intercept, history.loss])
    for epochs, *expected in STUDENTS_TABLE:
        assert_allclose(found[epochs - 1], expected, atol=0.005)
    assert model.predict([7]) == pytest.approx([78.5], abs=0.05)


@pytest.mark.parametrize(("batch_size", "expected"), [(4, (0.625, 0.3)), (3, (1.763333, 0.71))])
def test_a_short_last_batch_takes_the_mean_of_its_own_rows(backend, batch_size, expected):
    options = {"learning_rate": 0.05, "epochs": 1, "shuffle": False}
    model = gdfast.fit(X_A, Y_A, batch_size=batch_size, backend=backend, **options)
    assert line(model) == pytest.approx(expected, abs=1e-6)


@dense_and_sparse
@pytest.mark.parametrize("optimizer", FIRST_ORDER)
def test_optimizers_follow_their_recurrences(backend, store, optimizer):
    X, y = draw(columns=WIDE, density=0.4)
    for batch_size in (None, 1, 8):
        for penalties in ({}, {"l2": 0.3}, {"l1": 0.05, "l2": 0.1}):
            options = {"optimizer": optimizer, "batch_size": batch_size, "learning_rate": 0.003}
            assert_follows_textbook(backend, store, X, y, **options, **penalties)


@pytest.mark.parametrize(
    ("optimizer", "rule"),
    [
        (optimizers.Momentum(0.5), textbook.momentum(0.5)),
        (optimizers.Momentum(0.0), textbook.gd()),
        (optimizers.Nesterov(0.6), textbook.nesterov(0.6)),
        (optimizers.AdaGrad(epsilon=0.1), textbook.adagrad(0.1)),
        (optimizers.RMSProp(decay=0.7, epsilon=0.01), textbook.rmsprop(0.7, 0.01)),
        (optimizers.Adam(0.5, 0.8, 0.01), textbook.adam(0.5, 0.8, 0.01)),
        (optimizers.Adam(0.0, 0.0, 0.01), textbook.adam(0.0, 0.0, 0.01)),
    ],
    ids=lambda value: repr(value) if isinstance(value, optimizers.Optimizer) else "",
)
def test_optimizer_objects_carry_their_settings(backend, optimizer, rule):
    options = {"optimizer": optimizer, "theirs": {"optimizer": rule}, "batch_size": 8, "l1": 0.05}
    assert_follows_textbook(backend, np.asarray, *draw(), **options)


@every_layout
@every_loss
def test_losses_train_with_weights_and_an_offset(backend, store, row):
    X, y = draw(row, columns=WIDE, density=0.5)
    rng = np.random.default_rng(1)
    extras = {
        "sample_weight": rng.integers(0, 4, len(y)),
        "offset": rng.normal(0, 0.3, (len(y), *row.shapes(WIDE)[1])),
    }
    for batch_size, optimizer in ((None, "gd"), (1, "gd"), (7, "gd"), (7, "momentum")):
        options = {"batch_size": batch_size, "optimizer": optimizer, "l2": 0.01}
        assert_follows_textbook(backend, store, X, y, row, **options, **extras)


@every_layout
@pytest.mark.parametrize("shuffle", [True, False])
def test_batches_of_any_size(backend, store, shuffle):
    X, y = draw(rows=131, density=0.7)
    for batch_size in (1, 2, 31, 32, 33, 64, 65, 130, 131, 1000):
        assert_follows_textbook(
            backend, store, X, y, batch_size=batch_size, shuffle=shuffle, seed=5
        )


@every_layout
@pytest.mark.parametrize("targets", [1, 2, 5, 9])
def test_several_targets_train_side_by_side(backend, store, targets):
    rng = np.random.default_rng(2)
    X, _ = draw(columns=WIDE, density=0.5)
    Y, offset = rng.normal(size=(2, len(X), targets))
    for batch_size, optimizer in ((None, "gd"), (1, "gd"), (6, "gd"), (6, "adam")):
        options = {"batch_size": batch_size, "optimizer": optimizer, "offset": offset, "l2": 0.1}
        model, _ = assert_follows_textbook(backend, store, X, Y, **options)
    assert (model.coef.shape, model.intercept.shape) == ((targets, WIDE), (targets,))


@dense_and_sparse
@pytest.mark.parametrize("batch_size", [None, 1, 8])
def test_the_intercept_can_be_held_at_zero(backend, store, batch_size):
    model, _ = assert_follows_textbook(
        backend, store, *draw(), batch_size=batch_size, fit_intercept=False
    )
    assert model.intercept == 0.0


SCHEDULES = {
    "step": (schedules.StepDecay(0.05, 0.5, 4), lambda t: 0.05 * 0.5 ** (t // 4)),
    "exponential": (schedules.ExponentialDecay(0.05, 0.5, 4), lambda t: 0.05 * 0.5 ** (t / 4)),
    "inverse_time": (schedules.InverseTimeDecay(0.05, 0.3), lambda t: 0.05 / (1 + 0.3 * t)),
    "cosine": (
        schedules.CosineDecay(0.05, 10, final=0.01),
        lambda t: 0.01 + 0.02 * (1 + math.cos(math.pi * min(t, 10) / 10)),
    ),
    "warm_up": (schedules.WarmUp(0.05, 5), lambda t: 0.01 * min(t + 1, 5)),
    "warm_up_then_decay": (
        schedules.WarmUp(schedules.InverseTimeDecay(0.05, 1.0), 5),
        lambda t: 0.01 * (t + 1) if t < 5 else 0.05 / (t - 4),
    ),
    "own_function": (lambda t: np.where(t % 3, 0.05, 0.0), lambda t: 0.05 if t % 3 else 0.0),
    "own_constant": (lambda t: 0.05, lambda t: 0.05),
}


@dense_and_sparse
@pytest.mark.parametrize(("schedule", "formula"), SCHEDULES.values(), ids=SCHEDULES)
def test_schedules_count_updates_across_epochs(backend, store, schedule, formula):
    options = {"learning_rate": schedule, "theirs": {"learning_rate": formula}, "l2": 0.1}
    assert_follows_textbook(backend, store, *draw(), batch_size=8, **options)
    assert_follows_textbook(backend, store, *draw(), epochs=12, l1=0.1, **options)


@pytest.mark.parametrize("optimizer", FIRST_ORDER)
def test_l1_gives_exact_zeros(backend, optimizer):
    options = {"optimizer": optimizer, "l1": 0.3, "epochs": 20, "learning_rate": 0.01}
    model, expected = assert_follows_textbook(backend, np.asarray, *draw(columns=WIDE), **options)
    assert 0 < np.count_nonzero(model.coef) < WIDE
    assert_array_equal(model.coef == 0.0, expected.coef == 0.0)


@dense_and_sparse
@pytest.mark.parametrize(
    "shrinkage", [0.999, 0.1, 0.0, -0.5], ids=["slight", "underflows", "wipes_out", "flips_sign"]
)
def test_lazy_l2_shrinks_weights_that_no_row_touches(backend, store, shrinkage):
    X, y = draw(rows=400, columns=70, density=0.04)
    options = {"learning_rate": 0.125, "l2": 4 * (1 - shrinkage), "init": (np.ones(70), 0.0)}
    for batch_size in (1, 3):
        assert_follows_textbook(backend, store, X, y, batch_size=batch_size, epochs=2, **options)


def test_large_batches_of_very_sparse_rows(backend):
    row = LOSSES["softmax"]
    X, y = draw(row, rows=1500, columns=600, density=0.005)
    assert_follows_textbook(backend, sparse.csr_array, X, y, row, batch_size=700, l2=0.1)


def test_sgd_means_a_batch_of_one_unless_told(backend):
    X, y = draw()
    for given, size in (({}, 1), ({"batch_size": 5}, 5)):
        theirs = {"optimizer": "gd", "batch_size": size}
        assert_follows_textbook(backend, np.asarray, X, y, optimizer="sgd", theirs=theirs, **given)


def test_a_run_starts_from_given_weights_and_leaves_them_alone(backend):
    start = np.array([1.0, -2.0, 0.5])
    assert_follows_textbook(backend, np.asarray, *draw(), init=(start, 3.0))
    assert_array_equal(start, [1.0, -2.0, 0.5])


def test_a_run_starts_from_a_model(backend):
    X, y = draw()
    first = gdfast.fit(X, y, learning_rate=0.02, epochs=2, backend=backend)
    theirs = {"init": (first.coef.copy(), first.intercept)}
    assert_follows_textbook(backend, np.asarray, X, y, init=first, theirs=theirs)


def test_a_random_start_follows_the_seed(backend):
    options = {"learning_rate": 1e-300, "epochs": 1, "init": "random", "backend": backend}
    first, again, other = (gdfast.fit(*draw(), seed=seed, **options).coef for seed in (1, 1, 2))
    assert_array_equal(first, again)
    assert len({0.0, *first, *other}) == 1 + 2 * NARROW


def test_a_large_model_keeps_no_weights_in_its_history():
    history = gdfast.fit(*draw(columns=2000), learning_rate=1e-3, epochs=2).history
    assert (history.coef, history.intercept, len(history.loss)) == (None, None, 2)
