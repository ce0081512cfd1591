"""Each loss's value and derivative, through `loss_and_gradient`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit, softmax

import gdfast
import textbook
from loss_table import LOSSES, every_loss
from samples import NARROW, WIDE, X_A, Y_A, draw, every_layout


def central_differences(function, point, step=1e-6):
    nudges = step * np.eye(point.size).reshape(-1, *point.shape)
    slopes = [(function(point + nudge) - function(point - nudge)) / (2 * step) for nudge in nudges]
    return np.reshape(slopes, point.shape)


def slopes_of_rows(z, y, loss, backend):
    """An identity matrix gives each row a coefficient, and so a gradient entry, of its own."""
    X = sparse.eye_array(len(y), format="csr")
    return gdfast.loss_and_gradient(X, y, z.T, loss=loss, backend=backend)[1].T * len(y)


def test_the_table_has_every_loss():
    assert LOSSES.keys() == gdfast.losses.BY_NAME.keys()


@every_layout
@every_loss
def test_gradient_matches_finite_differences_of_the_objective(backend, store, row):
    X, y = draw(row, columns=WIDE, density=0.6)
    rng = np.random.default_rng(3)
    coef, intercept = (rng.normal(0, 0.3, shape) for shape in row.shapes(WIDE))
    options = {
        "l1": 0.02,
        "l2": 0.1,
        "sample_weight": rng.uniform(0, 3, len(y)),
        "offset": rng.normal(0, 0.3, (len(y), *intercept.shape)),
    }
    loss, by_coef, by_intercept = gdfast.loss_and_gradient(
        store(X), y, coef, intercept, loss=row.loss, backend=backend, **options
    )

    def objective(coef=coef, intercept=intercept):
        return textbook.objective(X, y, coef, intercept, row, **options)

    assert loss == pytest.approx(objective(), rel=1e-13)
    assert_allclose(by_coef, central_differences(objective, coef), atol=1e-8)
    expected = central_differences(lambda b: objective(intercept=b), intercept)
    assert_allclose(by_intercept, expected, atol=1e-8)


@every_loss
def test_evaluate_is_the_mean_loss_without_penalties(backend, row):
    X, y = draw(row)
    model = gdfast.fit(X, y, loss=row.loss, l2=0.5, learning_rate=0.1, epochs=3, backend=backend)
    X, y = draw(row, seed=1)
    weight = np.arange(len(y))
    expected = textbook.objective(X, y, model.coef, model.intercept, row, sample_weight=weight)
    assert model.evaluate(X, y, sample_weight=weight) == pytest.approx(expected, rel=1e-12)


def test_gradient_has_the_textbooks_factor_of_two(backend):
    loss, by_coef, by_intercept = gdfast.loss_and_gradient(X_A, Y_A, [0.0], backend=backend)
    assert (loss, by_coef.tolist(), by_intercept) == (12.5, [-12.5], -6.0)


def test_gradient_vanishes_where_l1_holds_a_coefficient_at_zero(backend):
    _, by_coef, _ = gdfast.loss_and_gradient(X_A, Y_A, [0.0], 3.0, l1=4.0, backend=backend)
    assert by_coef.tolist() == [0.0]


def test_a_batch_may_lack_some_classes(backend):
    row, (X, _) = LOSSES["softmax"], draw(rows=4)
    y, coef = np.array([2, 2, 0, 2]), np.arange(3.0 * NARROW).reshape(3, NARROW) / 10
    loss, *_ = gdfast.loss_and_gradient(X, y, coef, loss="softmax", backend=backend)
    assert loss == pytest.approx(textbook.objective(X, y, coef, 0.0, row))


def test_exp_is_accurate_over_its_whole_range(backend):
    z = np.concatenate([np.linspace(-690, 700, 4090), [0.0, 1e-300, -1e-17, 1e-9, 0.3466, -0.3466]])
    assert_allclose(slopes_of_rows(z, np.zeros(len(z)), "poisson", backend), np.exp(z), rtol=2e-15)


def test_exp_underflows_to_nothing_and_overflows_to_infinity(backend):
    def exp(z):
        return gdfast.loss_and_gradient([1.0], [0.0], [z], loss="poisson", backend=backend)[0]

    for z in (-708.0, -745.0, -746.0, -1e4, -1e19, -1e300):
        assert 0.0 <= exp(z) < 1e-300
    assert exp(709.7) == pytest.approx(np.exp(709.7), rel=1e-14)
    for z in (709.8, 1e4, 1e19, 1e300):
        assert exp(z) == np.inf


def test_log_is_accurate_over_its_whole_range(backend):
    for y in np.geomspace(1e-290, 1e290, 201):
        z = np.log(y) - 3.0
        loss, *_ = gdfast.loss_and_gradient([1.0], [y], [z], loss="poisson", backend=backend)
        assert loss / y == pytest.approx(np.exp(-3.0) + 2.0, rel=3e-13)


@pytest.mark.parametrize("label", [0, 1])
def test_logistic_loss_keeps_its_digits_in_both_tails(backend, label):
    sizes = np.geomspace(1e-12, 690, 64)
    z, sign = np.concatenate([-sizes, sizes]), 1 - 2 * label
    losses = [
        gdfast.loss_and_gradient([1.0], [label], [score], loss="logistic", backend=backend)[0]
        for score in z
    ]
    assert_allclose(losses, np.logaddexp(0, sign * z), rtol=4e-15)
    slopes = slopes_of_rows(z, np.full(len(z), label), "logistic", backend)
    assert_allclose(slopes, sign * expit(sign * z), rtol=4e-15)


@pytest.mark.parametrize("size", [900.0, 1e300])
def test_a_hopeless_score_costs_its_own_size(backend, size):
    found = gdfast.loss_and_gradient([1.0], [1], [-size], loss="logistic", backend=backend)
    assert (found[0], found[2]) == (size, -1.0)


@pytest.mark.parametrize("classes", [2, 3, 8, 9, 26])
def test_softmax_is_safe_for_scores_of_any_size(backend, classes):
    rng = np.random.default_rng(classes)
    z = rng.normal(size=(64, classes)) * np.geomspace(1e-3, 1e4, 64)[:, None] - 900
    y = np.arange(64) % classes
    expected = softmax(z, axis=1) - np.eye(classes)[y]
    assert_allclose(slopes_of_rows(z, y, "softmax", backend), expected, atol=1e-14)


def test_probabilities_survive_scores_that_underflow(backend):
    start = (np.zeros((3, 1)), [-900.0, -901.0, -902.0])
    options = {"init": start, "learning_rate": 1e-300, "epochs": 1, "backend": backend}
    model = gdfast.fit([0, 1, 2], [0, 1, 2], loss="softmax", **options)
    assert_allclose(model.predict_proba([0]), [[0.6652, 0.2447, 0.0900]], atol=5e-5)


@pytest.mark.parametrize(("alias", "name"), [("mse", "squared"), ("mae", "absolute")])
def test_the_textbooks_names_work(alias, name):
    assert gdfast.fit(X_A, Y_A, loss=alias).loss == LOSSES[name].loss
