import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model, svm
from sklearn.base import clone
from sklearn.datasets import load_diabetes, load_iris
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import gdfast
from gdfast._backends.threads import choose_threads
from gdfast.losses import Huber, Quantile
from gdfast.sklearn import GDClassifier, GDRegressor

ROWS = 200
_rng = np.random.default_rng(0)
X = _rng.normal(size=(ROWS, 4))
Y = X @ [2.0, -1.0, 0.0, 0.3] + 1.0 + _rng.normal(size=ROWS)
COUNTS = _rng.poisson(np.exp(0.3 * Y))
TWO, THREE = (Y > 2.0).astype(int), np.digitize(Y, [0.0, 3.0])
WEIGHTS = _rng.uniform(0.1, 5.0, ROWS)
EXACT = {"tol": 1e-12, "max_iter": 100_000}


def objective(estimator, y, peer):
    """Ours, at the peer's weights."""
    options = {name: getattr(estimator, name) for name in ("loss", "l1", "l2")}
    coef = np.reshape(peer.coef_, estimator.model_.coef.shape)
    return gdfast.loss_and_gradient(X, y, coef, peer.intercept_, **options)[0]


@estimator_checks.parametrize_with_checks([GDRegressor(), GDClassifier()])
def test_scikit_learn_accepts_the_estimator(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", [GDRegressor(), GDClassifier()], ids=repr)
def test_column_names_follow_scikit_learns_rules(estimator):
    estimator_checks.check_dataframe_column_names_consistency(repr(estimator), estimator)


@pytest.mark.parametrize(
    ("peer", "ours", "y"),
    [
        (linear_model.LinearRegression(), GDRegressor(), Y),
        (linear_model.Ridge(alpha=30.0), GDRegressor(l2=30.0 / ROWS), Y),
        (linear_model.Lasso(alpha=0.2, **EXACT), GDRegressor(l1=2 * 0.2), Y),
        (
            linear_model.ElasticNet(alpha=0.3, l1_ratio=0.4, **EXACT),
            GDRegressor(l1=2 * 0.3 * 0.4, l2=0.3 * 0.6),
            Y,
        ),
        (
            linear_model.PoissonRegressor(alpha=0.5, **EXACT),
            GDRegressor("poisson", l2=0.5 / 2),
            COUNTS,
        ),
        (linear_model.LogisticRegression(C=0.1, **EXACT), GDClassifier(l2=5 / ROWS), TWO),
        (linear_model.LogisticRegression(C=0.1, **EXACT), GDClassifier(l2=5 / ROWS), THREE),
    ],
    ids=lambda value: type(value).__name__,
)
def test_the_table_of_penalties_gives_the_same_weights(peer, ours, y):
    peer.fit(X, y), ours.fit(X, y)
    assert_allclose(ours.coef_, peer.coef_, atol=1e-6, strict=True)
    assert_allclose(ours.intercept_, peer.intercept_, atol=1e-6)


def _sgd(kind, loss, **options):
    return kind(
        loss=loss, penalty="elasticnet", alpha=0.1, l1_ratio=0.3, tol=None, max_iter=3000,
        learning_rate="invscaling", eta0=0.3, power_t=0.7, random_state=0, **options,
    )  # fmt: skip


def _elastic_logistic():
    peer = linear_model.LogisticRegression(C=0.1, l1_ratio=0.3, solver="saga", **EXACT)
    # Before 1.8 the ratio counted only under this penalty.
    return peer.set_params(penalty="elasticnet") if getattr(peer, "penalty", "") == "l2" else peer


@pytest.mark.parametrize(
    ("peer", "ours", "y"),
    [
        (_sgd(linear_model.SGDRegressor, "squared_error"), GDRegressor(l1=0.06, l2=0.07), Y),
        (
            _sgd(linear_model.SGDRegressor, "huber", epsilon=0.8),
            GDRegressor(Huber(0.8), l1=0.03, l2=0.035),
            Y,
        ),
        (_sgd(linear_model.SGDClassifier, "log_loss"), GDClassifier(l1=0.03, l2=0.035), TWO),
        (_sgd(linear_model.SGDClassifier, "hinge"), GDClassifier("hinge", l1=0.03, l2=0.035), TWO),
        (_elastic_logistic(), GDClassifier(l1=3 / ROWS, l2=3.5 / ROWS), TWO),
        (svm.SVC(kernel="linear", C=0.1, tol=1e-8), GDClassifier("hinge", l2=5 / ROWS), TWO),
        (
            linear_model.QuantileRegressor(quantile=0.8, alpha=0.05),
            GDRegressor(Quantile(0.8), l1=0.05),
            Y,
        ),
    ],
    ids=lambda value: type(value).__name__,
)
def test_the_table_of_penalties_gives_the_same_objective(peer, ours, y):
    theirs = objective(ours.fit(X, y), y, peer.fit(X, y))
    assert ours.model_.final_loss == pytest.approx(theirs, rel=1e-4)


def test_the_default_classifier_has_the_penalty_of_alpha_1e_minus_4():
    peer = linear_model.LogisticRegression(C=1 / (1e-4 * ROWS), **EXACT).fit(X, TWO)
    assert_allclose(GDClassifier().fit(X, TWO).coef_, peer.coef_, atol=1e-5)


@pytest.mark.parametrize("class_weight", ["balanced", {0: 0.2, 2: 7.0}])
def test_class_weights_multiply_sample_weights(class_weight):
    if class_weight == "balanced":
        factors = np.array([1 / WEIGHTS[label == THREE].sum() for label in range(3)])
    else:
        factors = np.array([0.2, 1.0, 7.0])
    ours = GDClassifier(class_weight=class_weight).fit(X, THREE, WEIGHTS)
    assert_allclose(ours.coef_, GDClassifier().fit(X, THREE, WEIGHTS * factors[THREE]).coef_, 1e-6)


@pytest.mark.parametrize("storage", [sparse.csr_matrix, sparse.csc_array, pd.DataFrame])
def test_storage_does_not_change_the_estimator(storage):
    ours = GDClassifier().fit(storage(X), THREE)
    expected = GDClassifier().fit(X, THREE).predict_proba(X)
    assert_allclose(ours.predict_proba(storage(X)), expected, atol=1e-7)


def test_the_loss_follows_the_labels():
    assert GDClassifier().fit(X, TWO).model_.loss.name == "logistic"
    assert GDClassifier().fit(X, THREE).model_.loss.name == "softmax"


def test_softmax_on_two_classes_has_one_decision_a_row():
    ours = GDClassifier("softmax").fit(X, TWO)
    assert_allclose(1 / (1 + np.exp(-ours.decision_function(X))), ours.predict_proba(X)[:, 1])


def test_hinge_loss_offers_no_probabilities():
    assert not hasattr(GDClassifier("hinge"), "predict_proba")


def test_log_probabilities_do_not_underflow():
    ours = GDClassifier().fit(X, TWO)
    far = 1e4 * X[:3]
    assert_allclose(ours.predict_log_proba(far).min(axis=1), -abs(ours.decision_function(far)))


def test_a_loss_of_the_other_kind_is_refused():
    with pytest.raises(ValueError, match="use GDClassifier"):
        GDRegressor("logistic").fit(X, TWO)
    with pytest.raises(ValueError, match="use GDRegressor"):
        GDClassifier("squared").fit(X, TWO)


def test_a_warm_start_goes_on_from_the_last_fit():
    ours = GDRegressor(learning_rate=0.05, epochs=3, warm_start=True).fit(X, Y).fit(X, Y)
    assert_allclose(ours.coef_, gdfast.fit(X, Y, learning_rate=0.05, epochs=6).coef, rtol=1e-12)
    assert ours.n_iter_ == 3


def test_patience_works_with_validation_rows():
    ours = GDRegressor(learning_rate=0.01, stop=gdfast.Stop(patience=2))
    assert ours.fit(X, Y, validation=(X, -Y)).model_.stop_reason == "patience"


@pytest.mark.parametrize("y", [Y, Y > 2.0], ids=["numbers", "booleans"])
def test_validation_rows_are_read_like_the_training_rows(y):
    frame = pd.DataFrame(X, columns=list("abcd"))
    ours = GDRegressor().fit(frame, y, validation=(frame[list("dcba")], y))
    expected = np.mean((linear_model.LinearRegression().fit(X, y).predict(X) - y) ** 2)
    assert ours.model_.history.validation_loss[-1] == pytest.approx(expected)
    with pytest.raises(ValueError, match=r"in validation, X lacks columns.*'d'"):
        ours.fit(frame, y, validation=(frame.rename(columns={"d": "e"}), y))


def test_the_model_inside_keeps_the_column_names():
    frame = pd.DataFrame(X, columns=list("abcd"))
    ours = GDRegressor().fit(frame, Y)
    assert_allclose(ours.model_.predict(frame[list("dcba")]), ours.predict(frame))


def _threads_in_the_worker(estimator, X, y):
    return choose_threads(estimator[-1].threads)


def test_a_parallel_grid_search_finds_the_penalty_and_shares_the_cores(monkeypatch):
    from joblib.externals.loky import get_reusable_executor

    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    search = GridSearchCV(
        make_pipeline(StandardScaler(), GDClassifier()),
        {"gdclassifier__l2": [100.0, 1e-3]},
        scoring={"loss": "neg_log_loss", "threads": _threads_in_the_worker},
        refit="loss",
        cv=2,
        n_jobs=2,
    ).fit(*load_iris(return_X_y=True))
    get_reusable_executor(reuse=True).shutdown()
    assert search.best_params_ == {"gdclassifier__l2": 1e-3}
    assert search.cv_results_["mean_test_threads"].max() <= max(1, choose_threads(None) // 2)


def test_partial_fit_from_nothing_nears_the_optimum_on_raw_columns():
    raw, y = load_diabetes(return_X_y=True, scaled=False)
    ours = GDRegressor()
    for start in np.tile(np.arange(0, len(y), 32), 5):
        ours.partial_fit(raw[start : start + 32], y[start : start + 32])
    assert ours.score(raw, y) > linear_model.LinearRegression().fit(raw, y).score(raw, y) - 0.01


def test_partial_fit_learns_from_single_rows_and_text_labels():
    names, ours = np.array(["low", "mid", "top"]), GDClassifier()
    for row in np.tile(np.arange(ROWS), 2):
        ours.partial_fit(X[row, None], names[THREE[row, None]], classes=["top", "low", "mid"])
    assert_array_equal(ours.classes_, names)
    assert ours.score(X, names[THREE]) > GDClassifier().fit(X, THREE).score(X, THREE) - 0.04


def test_class_weights_count_even_when_rows_come_one_at_a_time():
    ours = GDClassifier(class_weight={1: 9.0})
    for label in [0, 1] * 500:
        ours.partial_fit(np.zeros((1, 1)), np.array([label]), classes=[0, 1])
    assert ours.predict_proba([[0.0]])[0, 1] == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("batch_size", [None, 16])
def test_partial_fit_at_a_given_rate_is_an_epoch_of_fit(batch_size):
    ours = GDClassifier(optimizer="adam", learning_rate=0.01, batch_size=batch_size, epochs=3)
    whole = clone(ours).fit(X, THREE)
    for _ in range(3):
        ours = pickle.loads(pickle.dumps(ours.partial_fit(X, THREE, classes=[0, 1, 2])))
    assert_array_equal(ours.coef_, whole.coef_)


def test_partial_fit_after_fit_is_update():
    expected = gdfast.fit(X[:150], Y[:150]).update(X[150:], Y[150:])
    ours = GDRegressor().fit(X[:150], Y[:150]).partial_fit(X[150:], Y[150:])
    assert_array_equal(ours.coef_, expected.coef)


def test_partial_fit_follows_set_params():
    ours = GDRegressor(learning_rate=0.1).partial_fit(X, Y)
    before = ours.coef_.copy()
    assert_allclose(ours.set_params(learning_rate=1e-12).partial_fit(X, Y).coef_, before, 1e-9)
    with pytest.raises(ValueError, match="cannot change the loss"):
        ours.set_params(loss="absolute").partial_fit(X, Y)


def test_partial_fit_guards_its_classes():
    with pytest.raises(ValueError, match="classes must be passed"):
        GDClassifier().partial_fit(X, TWO)
    with pytest.raises(ValueError, match="Pass a dict of weights"):
        GDClassifier(class_weight="balanced").partial_fit(X, TWO, classes=[0, 1])
    ours = GDClassifier().partial_fit(X, TWO, classes=[1, 0])
    with pytest.raises(ValueError, match="not the same as before"):
        ours.partial_fit(X, TWO, classes=[0, 1, 2])
    with pytest.raises(ValueError, match="the label 2"):
        ours.partial_fit(X, THREE)


def test_a_refused_first_call_leaves_the_estimator_unfitted():
    ours = GDRegressor()
    with pytest.raises(ValueError, match="row 0, column 0"):
        ours.partial_fit(np.full((3, 2), np.nan), np.ones(3))
    with pytest.raises(NotFittedError):
        ours.predict(np.ones((1, 2)))


@pytest.mark.parametrize("kind", [GDRegressor, GDClassifier])
def test_a_refused_fit_leaves_the_earlier_one_usable(kind):
    ours = kind().fit(X, TWO)
    before = ours.predict(X)
    with pytest.raises(ValueError, match="NaN"):
        ours.fit(pd.DataFrame({"a": np.full(ROWS, np.nan)}), TWO)
    assert_array_equal(ours.predict(X), before)
