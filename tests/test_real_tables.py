"""Real tables as they come, against certified or independently computed optima."""

import json
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import datasets
from statsmodels import datasets as statsmodels_datasets

import exact
import gdfast
from conftest import SHARED_DATA
from gdfast.losses import Huber, Quantile
from loss_table import LOSSES
from samples import FIRST_ORDER

_OPTIMA_FILE = SHARED_DATA / "optima.json"
OPTIMA = json.loads(_OPTIMA_FILE.read_text()) if _OPTIMA_FILE.exists() else []
NIST_DIGITS = dict.fromkeys(
    ["Norris", "Pontius", "NoInt1", "NoInt2", "Longley", "Wampler1", "Wampler2", "Wampler3"], 9
) | {"Filip": 6, "Wampler4": 6, "Wampler5": 5}
SHIPPED = [
    ("diabetes", "squared", {}),
    ("diabetes", "squared", {"l1": 5.0}),
    ("diabetes", "absolute", {}),
    ("diabetes", "poisson", {}),
    ("longley", "squared", {}),
    ("stackloss", "huber", {}),
    ("engel", "quantile", {}),
    ("cpunish", "poisson", {}),
    ("spector", "logistic", {}),
    ("spector", "hinge", {}),
    ("breast_cancer", "logistic", {"l2": 1e-4}),
    ("iris", "softmax", {"l2": 1e-3}),
    ("wine", "softmax", {"l2": 1e-3}),
]


@cache
def reference_table(path):
    if path.name.endswith(".svm.gz"):
        return datasets.load_svmlight_file(str(path))
    table = np.loadtxt(path, delimiter=",", skiprows=1)
    return table[:, :-1], table[:, -1]


def shipped_table(name):
    if load := getattr(datasets, f"load_{name}", None):
        return load(return_X_y=True, **({"scaled": False} if name == "diabetes" else {}))
    table = getattr(statsmodels_datasets, name).load_pandas()
    return table.exog.to_numpy(float), table.endog.to_numpy(float)


def name_of(problem):
    return "-".join(str(value) for key, value in problem.items() if key != "objective")


def fit_reference(folder, problem, **options):
    loss = problem["loss"]
    loss = Huber(problem["delta"]) if "delta" in problem else loss
    loss = Quantile(problem["q"]) if "q" in problem else loss
    penalties = {name: problem.get(name, 0.0) for name in ("l1", "l2")}
    X, y = reference_table(folder / "tables" / problem["file"])
    model = gdfast.fit(X, y, loss=loss, **penalties, **options)
    assert model.stop_reason == "converged"
    penalty = (abs(model.coef) * (penalties["l1"] + penalties["l2"] * abs(model.coef))).sum()
    return (model.evaluate(X, y) + penalty) / problem["objective"] - 1


@pytest.mark.parametrize("problem", OPTIMA, ids=name_of)
@pytest.mark.parametrize(
    "name", ["cpp", *(pytest.param(name, marks=pytest.mark.slow) for name in ("numba", "numpy"))]
)
def test_reference_optima_are_reached(shared_data, problem, name):
    tol = max(LOSSES[problem["loss"]].tol, 1e-6 if "l1" in problem else 0.0)
    assert -1e-8 <= fit_reference(shared_data, problem, backend=name) <= tol


@pytest.mark.parametrize("problem", OPTIMA, ids=name_of)
@pytest.mark.parametrize(
    ("optimizer", "batch_size"),
    [
        ("gd", 32),
        pytest.param("sgd", None, marks=pytest.mark.slow),
        *(pytest.param(name, 32, marks=pytest.mark.slow) for name in FIRST_ORDER[1:]),
    ],
)
def test_mini_batches_end_within_a_percent_of_reference_optima(
    shared_data, problem, optimizer, batch_size
):
    assert fit_reference(shared_data, problem, optimizer=optimizer, batch_size=batch_size) <= 0.01


@pytest.mark.parametrize(("name", "digits"), NIST_DIGITS.items())
def test_nist_coefficients_have_their_digits(shared_data, backend, name, digits):
    certified = json.loads((shared_data / "nist" / "certified.json").read_text())[name]
    table = np.loadtxt(shared_data / "nist" / f"{name}.csv", delimiter=",", skiprows=1)
    y, X = table[:, 0], table[:, 1:]
    if X.shape[1] == 1:
        X = X ** np.arange(1, certified["degree"] + 1)
    model = gdfast.fit(X, y, fit_intercept=certified["intercept"], backend=backend)
    found = [model.intercept, *model.coef] if certified["intercept"] else model.coef
    assert_allclose(found, certified["coef"], rtol=10.0**-digits)


def test_one_wild_target_leaves_the_other_rows_well_fitted(shared_data):
    X, y = reference_table(shared_data / "tables" / "concrete.csv.gz")
    model = gdfast.fit(X, np.r_[1e9, y[1:]], loss="absolute")
    assert model.evaluate(X[1:], y[1:]) == pytest.approx(8.04, abs=0.02)


@pytest.mark.parametrize(("table", "name", "penalties"), SHIPPED, ids=str)
def test_shipped_tables_reach_their_optima(table, name, penalties):
    (X, y), row = shipped_table(table), LOSSES[name]
    model = gdfast.fit(X, y, loss=row.loss, **penalties)
    assert abs(exact.gap(model, X, y, row, **penalties)) <= (1e-6 if "l1" in penalties else row.tol)


@pytest.mark.parametrize("optimizer", FIRST_ORDER)
@pytest.mark.parametrize(
    ("table", "name", "penalties"), [case for case in SHIPPED if case[0] != "longley"], ids=str
)
def test_mini_batches_end_within_a_percent_on_shipped_tables(table, name, penalties, optimizer):
    (X, y), row = shipped_table(table), LOSSES[name]
    model = gdfast.fit(X, y, loss=row.loss, optimizer=optimizer, batch_size=8, **penalties)
    assert exact.gap(model, X, y, row, **penalties) <= 0.01
