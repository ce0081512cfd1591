import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_svmlight_file
from sklearn.linear_model import SGDClassifier

import gdfast
from gdfast.losses import Quantile
from gdfast.schedules import CosineDecay
from gdfast.sklearn import GDClassifier, GDRegressor

ROWS = 3000
_rng = np.random.default_rng(1)
_standard = _rng.normal(size=(ROWS, 3))
RAW = _standard * [1e-3, 1.0, 1e4] + [0.0, 2000.0, 1.7e9]
_score = _standard @ [1.0, -0.5, 0.7]
Y = 5e4 + 300.0 * (_score + _rng.normal(size=ROWS))
TARGETS = {
    "squared": Y,
    "absolute": Y,
    "huber": Y,
    Quantile(0.8): Y,
    "poisson": _rng.poisson(np.exp(1.0 + 0.5 * _score)),
    "logistic": Y > 5e4,
    "hinge": Y > 5e4,
    "softmax": np.digitize(Y, [4.98e4, 5.02e4]),
}


def in_days(model, X, y, rows):
    for start in range(0, len(y), rows):
        model = model.update(X[start : start + rows], y[start : start + rows])
    return model


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("loss", TARGETS, ids=str)
def test_updates_on_raw_columns_near_the_optimum_of_all_rows(loss, storage):
    y = TARGETS[loss]
    first = gdfast.fit(storage(RAW[:40]), y[:40], loss=loss)
    best = gdfast.fit(RAW, y, loss=first.loss).final_loss
    assert first.evaluate(RAW, y) > 1.02 * best
    assert in_days(first, storage(RAW[40:]), y[40:], 100).evaluate(RAW, y) < 1.01 * best


@pytest.mark.parametrize("loss", ["squared", "softmax"])
def test_backends_agree(backend, loss):
    X, y = sparse.csr_array(np.maximum(_standard[:200], 0.0)), TARGETS[loss][:200]
    for rows in (X, X.toarray()):
        ours, reference = (
            gdfast.fit(rows, y, loss=loss, l2=0.01, learning_rate=0.1, epochs=3, backend=name)
            .update(rows[:90], y[:90])
            .update(rows[90:], y[90:])
            for name in (backend, "numpy")
        )
        assert_allclose(ours.coef, reference.coef, rtol=1e-8)


def test_a_seventh_student_moves_the_fit_towards_the_new_optimum():
    hours, marks = [1, 2, 3, 4, 5, 6, 8], [52, 55, 61, 64, 70, 74, 90]
    six = gdfast.fit(hours[:6], marks[:6])
    seven = six.update([8], [90])
    assert six.coef == pytest.approx(4.514286)
    assert six.coef < seven.coef < 5.290984
    assert seven.evaluate(hours, marks) < six.evaluate(hours, marks)
    assert "updated 1 time, 7 rows in all" in repr(seven)


@pytest.mark.parametrize("rows", [1, 2, 50])
def test_a_day_of_rows_that_are_all_alike_does_no_harm(rows):
    model = gdfast.fit(RAW, Y)
    X = RAW[0] + 1e-6 * (RAW[:rows] - RAW[0])
    assert model.update(X, Y[:rows]).evaluate(RAW, Y) < 1.005 * model.final_loss


@pytest.mark.parametrize("loss", ["absolute", "huber"])
@pytest.mark.parametrize("rows", [1, 3, 100])
def test_one_wild_target_does_not_move_a_robust_model(loss, rows):
    model = gdfast.fit(RAW, Y, loss=loss)
    y = np.append(1e15, Y[1:rows])
    assert model.update(RAW[:rows], y).evaluate(RAW, Y) < 1.005 * model.final_loss


def test_one_wild_row_does_not_blow_up():
    model, X = gdfast.fit(_standard, Y), _standard[:100].copy()
    X[7] *= 1e6
    y = np.where(np.arange(100) == 7, model.predict(X), Y[:100])
    assert model.update(X, y).evaluate(_standard, Y) < 1.005 * model.final_loss


def test_the_rate_never_decays_to_zero():
    model = gdfast.fit(np.tile(_standard, (100, 1)), np.tile(_score, 100))
    for _ in range(3):
        model = in_days(model, _standard, -_score, 10)
    assert_allclose(model.coef, [-1.0, 0.5, -0.7], atol=0.01)


def test_a_schedule_that_has_run_out_still_learns():
    schedule = CosineDecay(0.1, steps=10)
    model = gdfast.fit(_standard, _score, learning_rate=schedule, batch_size=300, epochs=2)
    assert model.update(_standard, -_score).history.learning_rate == pytest.approx([0.001])


@given(st.integers(-20, 20), st.integers(-20, 20), st.sampled_from(["squared", "absolute"]))
def test_the_result_does_not_depend_on_units(x_power, y_power, loss):
    def coef(x_unit, y_unit):
        X, y, ours = _standard[:60] * x_unit, Y[:60] * y_unit, GDRegressor(loss)
        for day in np.split(np.arange(60), 3):
            ours.partial_fit(X[day], y[day])
        return ours.coef_ * x_unit / y_unit

    assert_allclose(coef(10.0**x_power, 10.0**y_power), coef(1.0, 1.0), rtol=1e-7)


def test_each_target_is_updated_as_if_alone():
    both = np.column_stack([Y, -1e6 * Y])
    model = gdfast.fit(RAW[:50], both[:50]).update(RAW[50:], both[50:])
    alone = gdfast.fit(RAW[:50], Y[:50]).update(RAW[50:], Y[50:])
    assert_allclose(model.coef, [alone.coef, -1e6 * alone.coef], rtol=1e-6)


@pytest.mark.parametrize("options", [{"l2": 0.5}, {"l1": 200.0}, {"fit_intercept": False}], ids=str)
def test_updates_keep_to_the_models_objective(options):
    X, y = _standard * [1.0, 5.0, 0.01] + 1.0, Y - 5e4
    model = in_days(gdfast.fit(X[:20], y[:20], **options), X[20:], y[20:], 100)
    reached = gdfast.loss_and_gradient(X, y, model.coef, model.intercept, **options)[0]
    assert reached < 1.01 * gdfast.fit(X, y, **options).final_loss


def test_penalised_updates_of_very_wide_sparse_rows_learn():
    columns = _rng.integers(0, 20, ROWS)
    X = sparse.csr_array((np.ones(ROWS), (np.arange(ROWS), columns)), shape=(ROWS, 100_000))
    ours = GDClassifier(l1=1e-4).partial_fit(X, columns % 2, classes=[0, 1])
    assert ours.score(X, columns % 2) == 1.0
    assert not ours.coef_[0, 20:].any()


def test_rows_of_no_weight_are_ignored():
    model, weight = gdfast.fit(RAW[:50], Y[:50]), np.arange(100) > 0
    X, y = RAW[50:150].copy(), Y[50:150].copy()
    expected = model.update(X, y, sample_weight=weight)
    X[0], y[0] = 1e12, 1e12
    assert_allclose(model.update(X, y, sample_weight=1e6 * weight).coef, expected.coef, rtol=1e-9)


def test_an_offset_is_needed_and_used():
    exposure = _rng.uniform(1.0, 50.0, ROWS)
    y, offset = _rng.poisson(exposure * np.exp(0.2 * _score)), np.log(exposure)
    model = gdfast.fit(_standard[:20], y[:20], loss="poisson", offset=offset[:20])
    with pytest.raises(ValueError, match="pass offset="):
        model.update(_standard, y)
    assert_allclose(model.update(_standard, y, offset=offset).coef, [0.2, -0.1, 0.14], atol=0.02)


def test_columns_are_matched_by_name():
    frame = pd.DataFrame(RAW, columns=list("abc"))
    model = gdfast.fit(frame[:50], Y[:50])
    assert_array_equal(model.update(frame[list("cab")], Y).coef, model.update(frame, Y).coef)


@pytest.mark.parametrize("options", [{}, {"learning_rate": 0.01, "batch_size": 8, "epochs": 1}])
@pytest.mark.parametrize("loss", ["squared", "absolute"])
def test_bad_cells_are_named_and_the_model_is_untouched(loss, options):
    model = gdfast.fit(_standard, Y, loss=loss, **options).update(_standard, Y)
    coef, X, y = model.coef.copy(), _standard[:9].copy(), Y[:9].copy()
    y[3] = np.inf
    with pytest.raises(ValueError, match=r"y has .* at row 3"):
        model.update(X, y)
    X[4, 1] = np.nan
    with pytest.raises(ValueError, match=r"X has .* at row 4, column 1"):
        model.update(X, Y[:9])
    assert_array_equal(model.coef, coef)


def test_final_loss_is_of_the_rows_as_they_were_given():
    X, y = _standard[:20].copy(), Y[:20].copy()
    model = gdfast.fit(_standard, Y, l2=0.1).update(X, y)
    expected = np.mean((model.predict(X) - y) ** 2) + 0.1 * model.coef @ model.coef
    X[:], y[:] = 0.0, 0.0
    assert model.final_loss == pytest.approx(expected)


@pytest.mark.parametrize("size", [1e-6, 1e6])
def test_a_dense_column_that_comes_alive_late_is_learned(size):
    model = in_days(gdfast.fit(_standard * [1, 1, 0], _score), _standard * [1, 1, 0], _score, 1000)
    for _ in range(3):
        model = in_days(model, _standard * [1, 1, size], _score, 20)
    assert model.coef[2] * size == pytest.approx(0.7, abs=0.02)


def test_a_rare_level_in_a_large_day_is_learned():
    X = np.column_stack([np.tile(_score, 4), np.zeros(4 * ROWS)])
    X[1::1100, 1] = 1e-3
    ours = GDRegressor()
    for _ in range(5):
        ours.partial_fit(X, X @ [1.0, 5000.0])
    assert_allclose(ours.coef_, [1.0, 5000.0], rtol=0.01)


def test_chunks_are_refused():
    with pytest.raises(TypeError, match="on each"):
        gdfast.fit(RAW, Y).update(lambda: [(RAW, Y)], None)


def test_a_given_rate_that_blows_up_on_the_new_rows_raises():
    model = gdfast.fit(_standard, Y, learning_rate=0.01, batch_size=8, epochs=1)
    with pytest.raises(gdfast.DivergenceError, match=r"0\.01") as caught:
        model.update(100.0 * _standard[:64], Y[:64])
    with pytest.raises(ValueError, match="diverged"):
        caught.value.result.update(_standard, Y)


def test_days_of_text_messages_are_not_forgotten(shared_data):
    X, y = load_svmlight_file(str(shared_data / "tables" / "sms_spam.svm.gz"))
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    order = np.arange(4500)
    for start in (1000, 2500, 4000):  # days of one class, the last days among them
        order[start : start + 500] = start + np.argsort(-y[start : start + 500], kind="stable")
    days = np.split(order, 45)
    model = gdfast.fit(X[days[0]], y[days[0]], loss="logistic", l2=5e-5)
    peer = SGDClassifier("log_loss", random_state=0).partial_fit(X[days[0]], y[days[0]], [0, 1])
    for day in days[1:]:
        model = model.update(X[day], y[day])
        peer.partial_fit(X[day], y[day])
    assert np.mean(model.predict(X[4500:]) == y[4500:]) > peer.score(X[4500:], y[4500:]) - 0.01


@pytest.mark.parametrize("hold", [list, iter, lambda chunks: lambda: chunks])
def test_chunks_are_refused_however_they_are_held(hold):
    chunk = np.arange(4.0), np.arange(4.0)
    with pytest.raises(TypeError, match=r"for chunks, call update\(X, y\) on each"):
        gdfast.fit(*chunk).update(hold([chunk]))
