import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import gdfast
from gdfast.schedules import InverseTimeDecay

_rng = np.random.default_rng(2)
X = _rng.normal(size=(50, 3))
Y = X @ [1.0, -2.0, 0.5] + _rng.normal(size=50)
STEPS = {"learning_rate": 0.01, "batch_size": 7}


@given(
    optimizer=st.sampled_from(["gd", "momentum", "nesterov", "adagrad", "rmsprop", "adam"]),
    rate=st.sampled_from([0.01, InverseTimeDecay(0.02, 0.1)]),
    batch_size=st.sampled_from([None, 1, 7]),
    penalty=st.sampled_from([{}, {"l2": 0.1}, {"l1": 0.1}]),
    storage=st.sampled_from([np.asarray, sparse.csr_array]),
    first=st.integers(1, 5),
)
def test_a_resumed_run_has_the_bits_of_an_unbroken_one(
    optimizer, rate, batch_size, penalty, storage, first
):
    options = {"optimizer": optimizer, "learning_rate": rate, "batch_size": batch_size, **penalty}
    whole = gdfast.fit(storage(X), Y, epochs=6, **options)
    resumed = gdfast.fit(storage(X), Y, epochs=first, **options).resume(
        storage(X), Y, epochs=6 - first
    )
    assert_array_equal(resumed.history.coef, whole.history.coef)
    assert_array_equal(resumed.history.loss, whole.history.loss)
    assert (resumed.epochs_run, resumed.steps_run) == (6, whole.steps_run)


def test_the_earlier_model_is_left_as_it_was():
    model = gdfast.fit(X, Y, optimizer="adam", epochs=2, **STEPS)
    once, twice = model.resume(X, Y, epochs=2), model.resume(X, Y, epochs=2)
    assert_array_equal(once.coef, twice.coef)
    assert len(model.history) == 2


@pytest.mark.parametrize("loss", ["squared", "absolute", "huber", "poisson", "logistic", "softmax"])
def test_a_self_tuned_run_goes_on_to_the_optimum(loss):
    y = {"poisson": np.exp(Y), "logistic": Y > 0, "softmax": np.digitize(Y, [-1, 1])}.get(loss, Y)
    data = {"X": X + 1.7e9, "y": y, "sample_weight": np.arange(50.0), "offset": 0.1 * X[:, 0]}
    model = gdfast.fit(**data, loss=loss, l2=1e-3, epochs=1).resume(**data)
    assert model.stop_reason == "converged"
    assert model.final_loss == pytest.approx(
        gdfast.fit(**data, loss=loss, l2=1e-3).final_loss, 1e-4
    )
    assert len(model.history) == model.epochs_run


@pytest.mark.parametrize("loss", ["squared", "absolute", "poisson"])
def test_an_exact_fit_knows_its_own_data(loss):
    y = np.exp(X[:, 0] + 15.0) if loss == "poisson" else 1e6 + X[:, 0]
    model = gdfast.fit(X + 100.0, y, loss=loss, epochs=50)
    assert_allclose(model.resume(X + 100.0, y, epochs=1).coef, [1, 0, 0], atol=1e-5)


def _with_one_cell_changed():
    changed = X.copy()
    changed[31, 2] += 0.01
    return changed


@pytest.mark.parametrize(
    "other",
    [
        {"X": X[:-1], "y": Y[:-1]},
        {"X": np.tile(X, (2, 1)), "y": np.tile(Y, 2)},
        {"X": X[:, :2]},
        {"X": _with_one_cell_changed()},
        {"y": Y[::-1]},
        {"y": np.column_stack([Y, Y])},
        {"sample_weight": np.arange(50)},
        {"offset": 1.0},
    ],
)
def test_other_data_is_refused_pointing_to_update(other):
    with pytest.raises(ValueError, match=r"other data.*update\(X, y\)"):
        gdfast.fit(X, Y, epochs=2, **STEPS).resume(**{"X": X, "y": Y, **other}, epochs=1)


def test_columns_are_matched_by_name():
    frame = pd.DataFrame(X, columns=list("abc"))
    model = gdfast.fit(frame, Y, epochs=1, **STEPS).resume(frame[list("cab")], Y, epochs=1)
    assert_array_equal(model.coef, gdfast.fit(frame, Y, epochs=2, **STEPS).coef)


def test_chunks_resume_too():
    def chunks():
        return [(X[:20], Y[:20]), (X[20:], Y[20:])]

    model = gdfast.fit(chunks, learning_rate=0.1, epochs=2).resume(chunks, epochs=2)
    assert_allclose(model.coef, gdfast.fit(X, Y, learning_rate=0.1, epochs=4).coef, rtol=1e-12)


def test_it_takes_run_controls_only():
    model = gdfast.fit(X, Y, epochs=1, **STEPS)
    stopped = model.resume(X, Y, validation=(X, Y), callback=lambda now: now.epochs_run == 3)
    assert (stopped.stop_reason, stopped.epochs_run) == ("callback", 3)
    assert stopped.history.validation_loss[-1] == pytest.approx(stopped.evaluate(X, Y))
    with pytest.raises(TypeError, match=r"cannot change learning_rate.*init=model"):
        model.resume(X, Y, learning_rate=0.1)
    with pytest.raises(TypeError, match="Use epochs="):
        model.resume(X, Y, max_iter=3)


def test_a_diverged_or_updated_model_is_refused():
    blown = gdfast.fit(X, Y, learning_rate=5.0, epochs=20, on_divergence="return")
    with pytest.raises(ValueError, match="diverged"):
        blown.resume(X, Y)
    with pytest.raises(ValueError, match="has been updated"):
        gdfast.fit(X, Y).update(X, Y).resume(X, Y)
