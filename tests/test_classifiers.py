"""Labels go in as any type and come back as they were."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax

import gdfast
from gdfast import ConvergenceWarning
from loss_table import LOSSES
from samples import FIRST_ORDER, X_A, dense_and_sparse, draw

LABELS = {
    "integers": [7, -2, 40],
    "floats": [0.5, -1.5, 2.0],
    "huge_integers": [2**62 + 1, 2**62, 2**62 + 2],
    "text": ["spam", "eggs", "ham"],
    "text_array": np.array(["spam", "eggs", "ham"]),
    "bytes": np.array([b"spam", b"eggs", b"ham"]),
    "dates": np.array(["2020-03-01", "2020-01-01", "2021-01-01"], dtype="datetime64[D]"),
}


@pytest.mark.parametrize("labels", LABELS.values(), ids=LABELS)
@pytest.mark.parametrize(("loss", "count"), [("softmax", 3), ("logistic", 2), ("hinge", 2)])
def test_labels_of_any_type_come_back(labels, loss, count):
    X, y = np.eye(3)[:count], labels[:count]
    model = gdfast.fit(X, y, loss=loss, l2=1e-3)
    assert list(model.predict(X)) == list(y)
    assert list(model.classes) == sorted(y)
    assert model.evaluate(X, y) < 0.1


def test_booleans_come_back_as_booleans(backend):
    y = np.array([False, False, True, True])
    model = gdfast.fit(X_A, y, loss="logistic", l2=0.01, backend=backend)
    assert_array_equal(model.predict(X_A), y, strict=True)


@pytest.mark.parametrize("loss", ["logistic", "hinge"])
def test_a_third_label_points_to_softmax(loss):
    with pytest.raises(ValueError, match="softmax"):
        gdfast.fit([0, 1, 2], [7, -2, 40], loss=loss)


@pytest.mark.parametrize("name", ["logistic", "softmax"])
def test_cross_entropy_chooses_from_the_labels(name):
    assert gdfast.fit(*draw(LOSSES[name]), loss="cross_entropy").loss.name == name


def test_logistic_probabilities_follow_the_scores(backend):
    X, y = draw(LOSSES["logistic"])
    model = gdfast.fit(X, y, loss="logistic", backend=backend)
    z = 100 * X @ model.coef + model.intercept
    assert_allclose(model.decision_function(100 * X), z)
    assert_allclose(model.predict_proba(100 * X), np.column_stack([expit(-z), expit(z)]))
    assert_array_equal(model.predict(100 * X), z > 0)


@pytest.mark.parametrize("run", [{}, {"optimizer": "adam"}, {"batch_size": 8}], ids=str)
@pytest.mark.parametrize("start", ["zeros", (np.zeros((3, 3)), [5.0, 5.0, 5.0])], ids=["0", "5"])
def test_softmax_is_a_true_multinomial_whose_intercepts_sum_to_zero(run, start):
    X, y = draw(LOSSES["softmax"], 200)
    model = gdfast.fit(X, y, loss="softmax", l2=0.01, init=start, **run)
    assert_allclose(model.predict_proba(X), softmax(X @ model.coef.T + model.intercept, axis=1))
    assert model.intercept.sum() == pytest.approx(0.0, abs=1e-9)


def test_softmax_on_two_labels_is_logistic_regression():
    X, y = draw(LOSSES["logistic"], 200)
    two, one = (gdfast.fit(X, y, loss=loss) for loss in ("softmax", "logistic"))
    assert_allclose(two.coef, [-one.coef / 2, one.coef / 2], atol=1e-6)


@pytest.mark.parametrize("loss", ["hinge", "squared"])
def test_probabilities_are_refused_where_they_have_no_meaning(loss):
    model = gdfast.fit(X_A, [0, 1, 0, 1], loss=loss)
    with pytest.raises(TypeError, match="cross_entropy"):
        model.predict_proba(X_A)


def test_a_label_that_training_never_saw_is_named():
    model = gdfast.fit(X_A, ["a", "b", "a", "b"], loss="logistic")
    with pytest.raises(ValueError, match="'c' at row 2"):
        model.evaluate(X_A, ["a", "b", "c", "b"])


def assert_separates(X, y, **options):
    with pytest.warns(ConvergenceWarning, match="l2"):
        model = gdfast.fit(X, y, loss="cross_entropy", **options)
    assert model.stop_reason == "separable"
    assert_array_equal(model.predict(X), y)
    return model


@pytest.mark.parametrize("y", [[0, 0, 1, 1], [0, 1, 2, 2]], ids=["logistic", "softmax"])
def test_separable_data_ends_promptly_and_says_so(backend, y):
    assert assert_separates(X_A, y, backend=backend).epochs_run < 50


@pytest.mark.parametrize(
    "run",
    [*({"optimizer": name} for name in FIRST_ORDER), {"batch_size": 1}, {"learning_rate": 0.5}],
    ids=str,
)
def test_every_optimizer_notices_separable_data(run):
    assert assert_separates(X_A, [0, 0, 1, 1], **run).epochs_run < 200


@dense_and_sparse
@pytest.mark.parametrize("shape", [(60_000, 3), (30, 200)], ids=["tall", "wide"])
def test_large_separable_data_ends_promptly(store, shape):
    X, _ = draw(LOSSES["logistic"], *shape)
    assert assert_separates(store(X), X.sum(axis=1) > 0.1).epochs_run < 100


def test_rows_of_no_weight_do_not_hide_separation():
    with pytest.warns(ConvergenceWarning, match="separable"):
        gdfast.fit([0, 1, 2, 3, 4], [0, 0, 1, 1, 0], loss="logistic", sample_weight=[1, 1, 1, 1, 0])


def test_partly_separable_data_reaches_the_lowest_loss():
    model = gdfast.fit([0, 1, 1, 2], [0, 0, 1, 1], loss="logistic")
    assert model.final_loss == pytest.approx(np.log(2) / 2, rel=1e-8)


def test_hinge_on_separable_data_reaches_zero():
    model = gdfast.fit(X_A, [0, 0, 1, 1], loss="hinge")
    assert (model.stop_reason, model.final_loss) == ("converged", pytest.approx(0.0, abs=1e-12))
