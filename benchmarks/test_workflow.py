"""What the layers over `fit` cost: the estimators, data frames, `partial_fit` and `predict`."""

from functools import cache
from itertools import islice

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import SGDClassifier, SGDRegressor

import gdfast
from gdfast.sklearn import GDClassifier, GDRegressor
from harness import Target, Work

SECTION = "In users' work"
ROWS, COLUMNS = 1_000_000, 50
#: Small updates differ in cost, so the best of single calls would flatter us.
CALLS = 16
OPTIONS = {"squared": {"loss": "squared"}, "logistic": {"loss": "logistic", "l2": 5e-5}}
ESTIMATORS = {
    "squared": {"gdfast": GDRegressor, "scikit-learn": SGDRegressor},
    "logistic": {"gdfast": GDClassifier, "scikit-learn": lambda: SGDClassifier("log_loss")},
}
each_loss = pytest.mark.parametrize("loss", OPTIONS)
each_library = pytest.mark.parametrize("library", ["gdfast", "scikit-learn"])


@cache
def table():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((ROWS, COLUMNS))
    y = X @ rng.standard_normal(COLUMNS) + 2.0 * rng.standard_normal(ROWS)
    return X, {"squared": y, "logistic": (y > 0.0).astype(np.int64)}


@cache
def optimum(loss):
    X, targets = table()
    return gdfast.fit(X, targets[loss], **OPTIONS[loss]).final_loss


def time_fit(timed, layer, loss, is_layered, through_layer, X):
    y = table()[1][loss]
    name = f"{layer}, {loss}, {ROWS:,} × {COLUMNS}"
    work = Work(SECTION, name, (Target(1 / 1.25, against="gdfast.fit on an array"),))
    timed(
        work,
        "gdfast" if is_layered else "gdfast.fit on an array",
        lambda: through_layer(y) if is_layered else gdfast.fit(X, y, **OPTIONS[loss]),
        lambda model: None if model.final_loss <= optimum(loss) * (1 + 1e-7) else "off the optimum",
    )


@each_loss
@pytest.mark.parametrize("is_layered", [True, False])
def test_estimator(timed, loss, is_layered):
    X, estimator = table()[0], ESTIMATORS[loss]["gdfast"]
    time_fit(timed, "the estimator", loss, is_layered, lambda y: estimator().fit(X, y).model_, X)


@each_loss
@pytest.mark.parametrize("is_layered", [True, False])
def test_frame(timed, loss, is_layered):
    X = table()[0]
    frame = pd.DataFrame(X, columns=[f"x{column}" for column in range(COLUMNS)], copy=True)

    def fit(y):
        return gdfast.fit(frame, pd.Series(y, copy=False), **OPTIONS[loss])

    time_fit(timed, "a one-block pandas frame", loss, is_layered, fit, X)


def trained(loss, library):
    X, targets = table()
    first = {"classes": [0, 1]} if loss == "logistic" else {}
    return ESTIMATORS[loss][library]().partial_fit(X[:20_000], targets[loss][:20_000], **first)


@each_loss
@each_library
@pytest.mark.parametrize("rows", [32, 10_000])
def test_partial_fit(timed, loss, library, rows):
    (X, targets), estimator = table(), trained(loss, library)
    y, starts = targets[loss], iter(np.arange(100_000) * rows % (ROWS - rows))

    def next_rows():
        for start in islice(starts, CALLS):
            estimator.partial_fit(X[start : start + rows], y[start : start + rows])
        return estimator

    def check(result):
        z = X[-500:] @ result.coef_.ravel() + result.intercept_
        return None if np.corrcoef(z, targets["squared"][-500:])[0, 1] > 0.9 else "did not learn"

    work = Work(
        SECTION, f"{CALLS} calls of partial_fit, {loss}, {rows:,} × {COLUMNS}", (Target(2.0),)
    )
    timed(work, library, next_rows, check)


@each_loss
@each_library
@pytest.mark.parametrize(("rows", "speedup"), [(1, 2.0), (ROWS, 1.5)])
def test_predict(timed, loss, library, rows, speedup):
    X, estimator = table()[0][:rows], trained(loss, library)
    z = X @ estimator.coef_.ravel() + estimator.intercept_
    expected = z if loss == "squared" else z > 0.0
    timed(
        Work(SECTION, f"predict, {loss}, {rows:,} × {COLUMNS}", (Target(speedup),)),
        library,
        lambda: estimator.predict(X),
        lambda predicted: None if np.allclose(predicted, expected) else "wrong predictions",
    )
