"""Same seed, same bits: whatever the threads and however the run is sliced."""

import numpy as np
import pytest

import gdfast
import textbook
from gdfast._backends import plan
from gdfast._solvers.stepper import Stepper
from loss_table import LOSSES
from samples import WIDE, assert_same_run, dense_and_sparse, draw, draw_raw, every_layout


@every_layout
@pytest.mark.parametrize(("name", "batch_size"), [("logistic", None), ("softmax", 9000)])
def test_threads_change_no_bit(backend, store, name, batch_size, monkeypatch):
    monkeypatch.setattr(plan, "allowed_cpus", lambda: 64)
    row = LOSSES[name]
    X, y = draw(row, 20_011, 3 * WIDE, density=0.3)
    options = {"learning_rate": 0.1, "epochs": 2, "batch_size": batch_size, "l2": 0.01}
    stored = store(X)
    alone, *teams = (
        gdfast.fit(stored, y, loss=name, threads=threads, backend=backend, **options)
        for threads in (1, 2, 7)
    )
    assert_same_run(alone, textbook.train(X, y, row, **options))
    for model in teams:
        assert_same_run(model, alone, rtol=0)


@pytest.mark.parametrize("batch_size", [32, 200])
def test_threads_that_share_each_shuffled_batch_change_no_bit(backend, batch_size, monkeypatch):
    monkeypatch.setattr(plan, "_CACHE_BYTES", 0)  # as if the data were too large for the cache
    monkeypatch.setattr(plan, "_THREAD_CELLS", 1)
    X, y = draw(rows=2003, columns=101)
    options = {"learning_rate": 0.01, "epochs": 3, "batch_size": batch_size}
    alone, team = (gdfast.fit(X, y, threads=t, backend=backend, **options) for t in (1, 2))
    assert_same_run(alone, textbook.train(X, y, LOSSES["squared"], **options))
    assert_same_run(team, alone, rtol=0)


@dense_and_sparse
@pytest.mark.parametrize(
    "run",
    [
        {"learning_rate": 0.05},
        {"learning_rate": 0.01, "batch_size": 1, "l2": 0.3},
        {"learning_rate": 0.05, "batch_size": 7, "l2": 0.3},
        {
            "learning_rate": lambda t: 0.05 / (1 + t),
            "batch_size": 7,
            "optimizer": "adam",
            "l1": 0.1,
        },
        {"batch_size": 7, "l2": 0.3},
    ],
    ids=["batch", "single_rows", "mini_batch", "scheduled_adam", "self_tuned"],
)
def test_the_size_of_a_slice_changes_no_bit(backend, store, run, monkeypatch):
    X, y = draw(columns=WIDE, density=0.2)
    whole = gdfast.fit(store(X), y, epochs=4, backend=backend, **run)
    steps_for = Stepper.steps_for
    for most in (1, 3):

        def at_most(self, state, *arguments, most=most):
            to_epoch_end = self.steps_an_epoch - state.step % self.steps_an_epoch
            return min(most, to_epoch_end, steps_for(self, state, *arguments))

        monkeypatch.setattr(Stepper, "steps_for", at_most)
        assert_same_run(gdfast.fit(store(X), y, epochs=4, backend=backend, **run), whole, rtol=0)


@pytest.mark.parametrize("run", [{"learning_rate": 0.01, "epochs": 2}, {}], ids=str)
def test_the_seed_fixes_a_shuffled_run(backend, run):
    first, again, other = (
        gdfast.fit(*draw(), batch_size=4, seed=seed, backend=backend, **run) for seed in (1, 1, 2)
    )
    assert_same_run(again, first, rtol=0)
    assert not np.array_equal(other.coef, first.coef)


def test_the_default_solver_repeats_itself_on_sampled_data(backend):
    X, y = draw_raw(LOSSES["logistic"], rows=60_000)
    first, again = (gdfast.fit(X, y, loss="logistic", backend=backend) for _ in range(2))
    assert_same_run(again, first, rtol=0)
