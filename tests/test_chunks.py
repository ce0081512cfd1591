"""`fit(chunks)` against `fit` on the same rows in memory."""

import weakref
from itertools import count, pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

import gdfast
from gdfast._sources import windows

ROWS = 600
#: Uneven, with an empty chunk and a chunk of one row.
CUTS = (0, 7, 7, 8, 150, 170, 181, 420, ROWS)
LOSSES = ["squared", "absolute", "huber", "quantile", "poisson", "logistic", "softmax", "hinge"]


def table(loss="squared", rows=ROWS):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 3))
    z = X @ [1.0, -0.5, 0.25] + rng.normal(size=rows)
    y = {
        "poisson": rng.poisson(np.exp(0.5 * z)),
        "logistic": np.where(z > 0, "yes", "no"),
        "hinge": z > 0,
        "softmax": np.digitize(z, [-1, 1]) * 10 - 3,
    }.get(loss, z)
    return {"X": X, "y": y}


def by_label(data):
    order = np.argsort(data["y"], kind="stable")
    return {name: values[order] for name, values in data.items()}


def chunked(data, cuts=CUTS):
    return lambda: (
        {name: values[start:stop] for name, values in data.items()}
        for start, stop in pairwise(cuts)
    )


def assert_same_weights(ours, theirs, tol=1e-9):
    assert_allclose(ours.coef, theirs.coef, rtol=tol, atol=tol)
    assert_allclose(ours.intercept, theirs.intercept, rtol=tol, atol=tol)


@pytest.fixture
def small_windows(monkeypatch):
    """Without this, test data would be one window."""
    monkeypatch.setattr(windows, "LEAST_CELLS", 100)


@pytest.mark.parametrize("loss", LOSSES)
def test_sorted_chunks_of_unlike_scale_give_the_optimum(loss, backend):
    data = by_label(table(loss))
    data["X"][150:170] *= 30.0
    data["X"][:, 0] += 1e4
    ours, theirs = (
        gdfast.fit(chunked(data), loss=loss, backend=backend),
        gdfast.fit(**data, loss=loss, backend=backend),
    )
    assert ours.stop_reason == "converged"
    assert ours.final_loss == pytest.approx(theirs.final_loss, rel=1e-8)
    assert_array_equal(ours.classes, theirs.classes)


@pytest.mark.parametrize("loss", LOSSES)
def test_weights_count_across_chunks(loss):
    data, rng = table(loss), np.random.default_rng(1)
    weight = rng.uniform(0.5, 2.0, ROWS) * 1e305
    weight[:8], weight[181:420] = 0.0, weight[181:420] * 50.0
    data |= {"sample_weight": weight, "offset": rng.normal(0.0, 0.1, ROWS)}
    data["X"][:8] = 1e12  # would cost every digit, if moments were taken about such a row
    ours, theirs = (
        gdfast.fit(chunked(data), loss=loss, l2=0.01),
        gdfast.fit(**data, loss=loss, l2=0.01),
    )
    assert ours.final_loss == pytest.approx(theirs.final_loss, rel=1e-8)


def test_hubers_delta_does_not_depend_on_the_chunks():
    data = table(rows=6000)
    data["y"][:1000] *= 20.0
    ours = gdfast.fit(chunked(data, [*range(0, 1001, 100), 6000]), loss="huber")
    assert ours.loss.delta == pytest.approx(gdfast.fit(**data, loss="huber").loss.delta, rel=1e-6)


def test_a_sampled_start_leads_to_the_optimum():
    data = by_label(table("hinge", rows=60_000))
    ours = gdfast.fit(chunked(data, range(0, 60_001, 7500)), loss="logistic")
    assert_same_weights(ours, gdfast.fit(**data, loss="logistic"), 1e-6)


@pytest.mark.parametrize("loss", ["logistic", "softmax", "hinge"])
@pytest.mark.parametrize("factor", [1e-12, 1e-6, 1e6])
def test_the_first_chunk_does_not_speak_for_the_rest(loss, factor):
    data = table(loss)
    data["X"][:7] *= factor
    ours, theirs = gdfast.fit(chunked(data), loss=loss), gdfast.fit(**data, loss=loss)
    assert ours.final_loss == pytest.approx(
        theirs.final_loss, rel=1e-4 if loss == "hinge" else 1e-8
    )


def test_wide_data_gives_the_optimum():
    data = table(rows=120) | {"X": np.random.default_rng(2).normal(size=(120, 400))}
    ours = gdfast.fit(chunked(data, [0, 50, 120]), loss="absolute", l2=0.01)
    assert_same_weights(ours, gdfast.fit(**data, loss="absolute", l2=0.01))


def test_several_targets_match_least_squares():
    X, y = table().values()
    Y = np.column_stack([y, 1e3 * y**2])
    model = gdfast.fit(lambda: [(X[:100], Y[:100]), ([], []), (X[100:].tolist(), Y[100:])])
    exact = np.linalg.lstsq(np.column_stack([X, np.ones(ROWS)]), Y)[0]
    assert_allclose(model.coef, exact[:-1].T, rtol=1e-9)


def test_each_chunk_may_have_its_own_storage():
    X, y = table().values()
    X = X.astype(np.float32)
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    parts = [frame[:150], frame[150:300][["c", "a", "b"]], csr_array(X[300:450]), X[450:]]
    model = gdfast.fit(lambda: zip(parts, np.split(y, 4), strict=True), l1=0.05)
    assert model.feature_names == ("a", "b", "c")
    assert_same_weights(model, gdfast.fit(X, y, l1=0.05), 1e-6)


@pytest.mark.parametrize("optimizer", ["gd", "nesterov", "adam"])
@pytest.mark.parametrize("batch_size", [None, 1, 16, 200])
def test_a_given_rate_takes_the_same_steps(optimizer, batch_size, backend, small_windows):
    data = table("softmax") | {"sample_weight": np.linspace(0.0, 3.0, ROWS)}
    options = {"loss": "softmax", "l1": 0.01, "l2": 0.01, "epochs": 2, "shuffle": False}
    options |= {"optimizer": optimizer, "batch_size": batch_size, "backend": backend}
    options["learning_rate"] = lambda step: 0.02 / (1.0 + 0.01 * step)
    ours, theirs = gdfast.fit(chunked(data), **options), gdfast.fit(**data, **options)
    assert_same_weights(ours, theirs)
    assert_allclose(ours.history.loss, theirs.history.loss, rtol=1e-10)
    assert_allclose(ours.history.coef, theirs.history.coef, atol=1e-10)


@given(st.lists(st.integers(0, ROWS), max_size=40), st.integers(1, ROWS), st.booleans())
def test_batches_straddle_any_cuts(small_windows, cuts, batch_size, is_sparse):
    data = table()
    if is_sparse:
        data["X"] = csr_array(data["X"] * (data["X"] > 0.0))
    options = {"learning_rate": 0.01, "epochs": 2, "shuffle": False, "l2": 0.1}
    ours = gdfast.fit(chunked(data, [0, *sorted(cuts), ROWS]), batch_size=batch_size, **options)
    theirs = gdfast.fit(**data, batch_size=batch_size, **options)
    assert_same_weights(ours, theirs)
    assert_allclose(ours.history.loss, theirs.history.loss, rtol=1e-10)


@pytest.mark.parametrize("length", [1, 6, 24, 25, 33])
def test_chunks_shorter_than_a_batch_are_joined(length, small_windows):
    data = table(rows=200)
    chunks = chunked(data, [*range(0, 200, length), 200])
    for batch_size in (5, 16, 24, 26, 32, 70):
        options = {"learning_rate": 0.1, "epochs": 1, "shuffle": False, "batch_size": batch_size}
        assert_same_weights(gdfast.fit(chunks, **options), gdfast.fit(**data, **options))


@pytest.mark.parametrize("arrange", [dict, by_label])
def test_a_shuffled_epoch_takes_each_row_once(arrange, small_windows):
    data = arrange(table())
    model = gdfast.fit(chunked(data), learning_rate=1e-300, batch_size=7, epochs=3)
    assert_allclose(model.history.loss, np.mean(data["y"] ** 2), rtol=1e-12)


@pytest.mark.parametrize("arrange", [dict, by_label])
def test_slices_and_replays_leave_the_same_bits(arrange, small_windows, monkeypatch):
    chunks, options = chunked(arrange(table())), {"learning_rate": 0.002, "batch_size": 7}
    stopped = gdfast.fit(chunks, epochs=50, stop=gdfast.Stop(weight_change=0.05), **options)
    assert stopped.stop_reason == "weight_change"
    monkeypatch.setattr("gdfast._solvers.stepper._SLICE_SECONDS", 1e-9)
    assert_array_equal(gdfast.fit(chunks, epochs=stopped.epochs_run, **options).coef, stopped.coef)
    other_seed = gdfast.fit(chunks, epochs=stopped.epochs_run, seed=1, **options)
    assert (other_seed.coef != stopped.coef).all()


@pytest.mark.parametrize("optimizer", ["sgd", "momentum", "adam"])
@pytest.mark.parametrize("loss", ["squared", "logistic", "softmax"])
def test_mini_batches_converge_on_chunks_sorted_by_label(loss, optimizer, small_windows):
    data = by_label(table(loss, rows=4000))
    chunks = chunked(data, range(0, 4001, 250))
    model = gdfast.fit(chunks, loss=loss, optimizer=optimizer, batch_size=8)
    assert model.stop_reason == "converged"
    assert model.epochs_run < 16
    assert model.final_loss <= 1.01 * gdfast.fit(**data, loss=loss).final_loss


def test_an_epoch_over_unsorted_chunks_is_one_pass(small_windows):
    def passes(epochs):
        calls, chunks = count(), chunked(table())
        options = {"learning_rate": 0.01, "batch_size": 8, "epochs": epochs}
        gdfast.fit(lambda: (next(calls), chunks())[1], **options)
        return next(calls)

    assert passes(12) - passes(2) == 10


def test_too_much_sorted_data_to_mix_is_refused(small_windows, monkeypatch):
    monkeypatch.setattr(windows, "MOST_CELLS", 100)
    with pytest.raises(ValueError, match=r"chunks are sorted.*3,200 cells.*lbfgs"):
        gdfast.fit(chunked(by_label(table(rows=4000)), range(0, 4001, 50)), batch_size=8)


@pytest.mark.parametrize("batch_size", [None, 7])
def test_chunks_are_let_go_and_their_buffers_may_be_reused(batch_size, small_windows):
    (X, y), alive = table().values(), []

    def chunks():
        buffer = np.empty((20, 3))
        for start in range(0, ROWS, 20):
            buffer[:] = X[start : start + 20]
            alive.append(weakref.ref(targets := y[start : start + 20].copy()))
            assert sum(reference() is not None for reference in alive) <= 3
            yield buffer, targets

    options = {"learning_rate": 0.01, "epochs": 2, "shuffle": False, "batch_size": batch_size}
    assert_same_weights(gdfast.fit(chunks, **options), gdfast.fit(X, y, **options))


@pytest.mark.parametrize("arrange", [dict, by_label])
def test_a_resumed_run_keeps_the_bits(arrange, small_windows):
    chunks, options = chunked(arrange(table())), {"optimizer": "adam", "batch_size": 7}
    half = gdfast.fit(chunks, learning_rate=0.01, epochs=2, **options)
    whole = gdfast.fit(chunks, learning_rate=0.01, epochs=4, **options)
    assert_array_equal(half.resume(chunks, epochs=2).coef, whole.coef)


def test_a_sweep_shares_its_passes_over_chunks(small_windows):
    data, options = table(), {"batch_size": 16, "epochs": 2, "shuffle": False}
    ours = gdfast.sweep(chunked(data), None, [0.01, 0.1], **options)
    for model, rate in zip(ours, [0.01, 0.1], strict=True):
        assert_same_weights(model, gdfast.fit(**data, learning_rate=rate, **options))


def test_divergence_names_the_limit():
    with pytest.raises(gdfast.DivergenceError, match=r"below 0\.238"):
        gdfast.fit(lambda: [([0, 1], [1, 3]), ([2, 3], [2, 6])], learning_rate=0.5, epochs=30)


def test_a_one_shot_iterator_is_refused():
    iterator = chunked(table())()
    with pytest.raises(TypeError, match="read only once"):
        gdfast.fit(iterator)
    with pytest.raises(ValueError, match="used-up iterator"):
        gdfast.fit(lambda: iterator)


@pytest.mark.parametrize("change", [-1, 1])
@pytest.mark.parametrize("options", [{}, {"learning_rate": 0.01, "batch_size": 10, "epochs": 9}])
def test_a_row_count_that_changes_is_refused(change, options, small_windows):
    calls, data = count(), table()

    def chunks():
        return chunked(data, [0, 200, 500 + change * (next(calls) >= 3)])()

    with pytest.raises(ValueError, match=f"500 rows in the first pass.* had {500 + change}"):
        gdfast.fit(chunks, **options)


GOOD = {"X": [[0, 1], [1, 0], [2, 2]], "y": [0, 1, 3]}


@pytest.mark.parametrize("options", [{}, {"learning_rate": 0.01, "batch_size": 2}])
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"X": [[0, 1], [1, 0], [2, np.nan]]}, r"X has a missing value \(NaN\) at row 2, column 1"),
        ({"y": [0, np.inf, 1]}, "y has an infinite value .* at row 1"),
        ({"X": [[0, 1], ["a", 0], [2, 2]]}, "X holds text .* row 1, column 0"),
        ({"X": [0, 1, 2]}, "X has 1 columns, but earlier chunks have 2"),
        ({"y": [0, 1]}, "y must have a row for each"),
        ({"y": np.ones((3, 2))}, "y has 2 targets"),
        ({"sample_weight": [1, -1, 1]}, "sample_weight has the value -1.0 at row 1"),
        ({"sample_weight": [1, 1, 1]}, "sample_weight is given, unlike"),
        ({"offset": 1.0}, "offset is given, unlike"),
        ({"weight": [1, 1, 1]}, "each item must be .* got keys .*'weight'"),
    ],
)
def test_errors_name_the_chunk(fault, message, options):
    with pytest.raises((ValueError, TypeError), match=f"in chunk 1, {message}"):
        gdfast.fit(lambda: [GOOD, GOOD | fault, GOOD], **options)


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (list, {}, "no rows"),
        (lambda: None, {}, "must return an iterator"),
        (lambda: [np.ones((2, 2))], {}, r"must be \(X, y\), or a dict .* got ndarray"),
        ([GOOD], {}, "lambda: chunks"),
        (lambda: [GOOD], {"sample_weight": [1, 1, 1]}, "sample_weight belongs in each chunk"),
        (lambda: [GOOD | {"sample_weight": [0, 0, 0]}], {}, "zero for every row"),
        (lambda: [([0], [1]), ([1], [1])], {"loss": "logistic"}, "only one class"),
        (lambda: [([0], [1]), ([1], ["1"])], {"loss": "logistic"}, "cannot be ordered"),
        (lambda: [(pd.DataFrame({name: [1]}), [1]) for name in "ab"], {}, "share the columns"),
    ],
)
def test_misuse_is_explained(X, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gdfast.fit(X, **options)
