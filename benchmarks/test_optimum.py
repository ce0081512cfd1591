"""From raw data to the optimum, with no tuning, against the fastest solvers of other libraries."""

import time
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pytest
from scipy.special import logsumexp, xlogy
from sklearn.linear_model import HuberRegressor, QuantileRegressor

import gdfast
import peers
from datasets import problem, real_table
from gdfast.losses import Huber, Quantile
from harness import Target, Work, is_installed

pytestmark = pytest.mark.filterwarnings("ignore")

OURS = {"gdfast": "cpp", "gdfast, Numba": "numba"}
#: A peer that has failed for this long is not tried at a tighter tolerance.
_PATIENCE_SECONDS = 6


class Case(NamedTuple):
    section: str
    name: str
    load: object
    loss: object
    peers: dict
    speedup: float
    l1: float = 0.0
    l2: float = 0.0


def objective(case, X, y, coef, intercept):
    """Computed here, so that it owes nothing to any contender."""
    z = np.squeeze(X @ coef.T + intercept)
    if case.loss == "softmax":
        codes = np.unique(y, return_inverse=True)[1]
        rows = logsumexp(z, axis=1) - z[np.arange(len(y)), codes]
    elif case.loss == "logistic":
        rows = np.logaddexp(0, z) - y * z
    elif case.loss == "poisson":
        rows = np.exp(z) - y * z + xlogy(y, y) - y
    elif isinstance(case.loss, Huber):
        clipped = np.minimum(np.abs(y - z), case.loss.delta)
        rows = clipped * (np.abs(y - z) - clipped / 2)
    elif isinstance(case.loss, Quantile):
        rows = np.maximum(case.loss.q * (y - z), (case.loss.q - 1) * (y - z))
    else:
        rows = (y - z) ** 2
    return rows.mean() + case.l1 * np.abs(coef).sum() + case.l2 * (coef**2).sum()


def without_cg(case):
    """On unscaled columns newton-cg takes minutes, and no option bounds its inner loop."""
    return case._replace(
        peers={name: peer for name, peer in case.peers.items() if "-cg" not in name}
    )


def synthetic(section, kind, rows, columns, target, *rest, label="", **penalties):
    described = {
        "raw": "raw and correlated",
        "scaled": "scaled and independent",
        "words": "sparse",
    }[kind]
    name = f"{label}{rows:,} × {columns:,}, {described}" + "".join(
        f", {k} = {v:g}" for k, v in penalties.items()
    )
    case = Case(section, name, partial(problem, kind, rows, columns, target), *rest, **penalties)
    return without_cg(case) if kind == "raw" else case


def real(section, table, *rest, label="", **penalties):
    name = label + table + "".join(f", {key} = {value:g}" for key, value in penalties.items())
    return without_cg(Case(section, name, partial(real_table, table), *rest, **penalties))


SQUARED, LOGISTIC = "Least squares with no tuning", "Logistic regression with no tuning"
TABLES, OTHERS = "Least squares on real tables", "Softmax, Poisson and lasso"
RIDGE = {"Ridge": peers.DIRECT["Ridge"]}
REAL_SQUARED = (
    "auto_mpg",
    "concrete",
    "abalone",
    "wine_quality_white",
    "bike_hour",
    "california_housing",
    "diamonds",
)
CASES = [
    synthetic(SQUARED, "raw", 50_000, 2_000, "normal", "squared", peers.DIRECT, 2),
    synthetic(SQUARED, "raw", 1_000_000, 100, "normal", "squared", peers.DIRECT, 3),
    synthetic(LOGISTIC, "raw", 1_000_000, 100, "binary", "logistic", peers.LOGISTIC, 10),
    synthetic(LOGISTIC, "scaled", 1_000_000, 100, "binary", "logistic", peers.LOGISTIC, 4),
    synthetic(
        LOGISTIC, "words", 500_000, 100_000, "binary", "logistic", peers.SPARSE_LOGISTIC, 5, l2=1e-6
    ),
    *(real(TABLES, table, "squared", RIDGE, 1.5) for table in REAL_SQUARED),
    *(
        case
        for kind in ("raw", "scaled")
        for case in (
            synthetic(
                OTHERS,
                kind,
                200_000,
                100,
                "classes",
                "softmax",
                peers.SOFTMAX,
                2,
                label="softmax, 10 classes, ",
            ),
            synthetic(
                OTHERS, kind, 200_000, 100, "counts", "poisson", peers.POISSON, 2, label="Poisson, "
            ),
            synthetic(
                OTHERS,
                kind,
                200_000,
                100,
                "normal",
                "squared",
                peers.LASSO,
                2,
                label="lasso, ",
                l1=0.05,
            ),
        )
    ),
    real(OTHERS, "letter", "softmax", peers.SOFTMAX, 2, label="softmax, ", l2=1e-5),
    real(OTHERS, "randhie", "poisson", peers.POISSON, 2, label="Poisson, "),
    real(OTHERS, "bike_hour", "poisson", peers.POISSON, 2, label="Poisson, "),
    real(OTHERS, "concrete", "squared", peers.LASSO, 2, label="lasso, ", l1=20.0),
    real(OTHERS, "diamonds", "squared", peers.LASSO, 2, label="elastic net, ", l1=30.0, l2=0.001),
]


def ours(case, X, y, **options):
    model = gdfast.fit(X, y, loss=case.loss, l1=case.l1, l2=case.l2, **options)
    return model.coef, model.intercept


_LOWEST = {}


def checker(case, X, y, allowed):
    """Against a far tighter fit of ours. A contender that beats that fails the benchmark."""
    key = case.section, case.name
    if key not in _LOWEST:
        tight = gdfast.Stop(tol=1e-7 if isinstance(case.loss, Quantile) else 1e-13)
        _LOWEST[key] = objective(case, X, y, *ours(case, X, y, stop=tight))

    @cache
    def gap_of(coef_bytes, intercept_bytes, shape):
        weights = np.frombuffer(coef_bytes).reshape(shape), np.frombuffer(intercept_bytes)
        return objective(case, X, y, *weights) / _LOWEST[key] - 1

    def check(weights):
        coef, intercept = (np.asarray(part, dtype=np.float64) for part in weights)
        gap = gap_of(coef.tobytes(), intercept.tobytes(), coef.shape)
        assert not gap < -0.01 * allowed, "the reference is not the optimum"
        return None if gap <= allowed else f"ends {gap:.0e} above the optimum"

    return check


@pytest.mark.parametrize(
    ("case", "contender"),
    [
        pytest.param(case, name, id=f"{case.section}-{case.name}-{name}")
        for case in CASES
        for name in (*OURS, *case.peers)
    ],
)
def test_to_the_optimum(timed, absent, case, contender):
    if (data := case.load()) is None:
        pytest.skip("the reference tables are not beside this checkout")
    X, y = data
    work = Work(case.section, case.name, (Target(case.speedup),), warms_peers=False)
    if contender in OURS:
        check = checker(case, X, y, 1e-6 if case.l1 else 1e-8)
        timed(work, contender, lambda: ours(case, X, y, backend=OURS[contender]), check)
        return
    module, fit = case.peers[contender]
    if not is_installed(module):
        absent(work, contender)
        return
    few = slice(None, None, 1 + len(y) // 2000)  # an untimed call, for the imports
    fit(X[few, :20], y[few], case.l1, max(case.l2, 1e-3), 1e-2)
    check, started = checker(case, X, y, 1e-6), time.perf_counter()
    for tol in peers.TOLERANCES:
        began = time.perf_counter()
        weights = fit(X, y, case.l1, case.l2, tol)
        seconds, fault = time.perf_counter() - began, check(weights)
        if not fault or time.perf_counter() - started > _PATIENCE_SECONDS:
            break
    if fault:
        absent(work, contender, f"{fault} after {seconds:.2g} s")
    else:
        timed(work, contender, lambda: fit(X, y, case.l1, case.l2, tol), check, seconds=seconds)


@pytest.mark.parametrize("contender", ["gdfast", "gdfast, logistic", "scikit-learn"])
@pytest.mark.parametrize("loss", [Huber(0.7), Quantile(0.9)], ids=["huber", "quantile"])
def test_robust_losses(timed, absent, loss, contender):
    case = synthetic(
        "Huber and quantile", "raw", 200_000, 100, "heavy", loss, {}, 0, label=f"{loss}, "
    )
    work = Work(case.section, case.name, (Target(0.1, "gdfast, logistic"),), warms_peers=False)
    if contender == "gdfast, logistic":
        case = synthetic(
            case.section, "raw", 200_000, 100, "binary", "logistic", {}, 0, label="logistic, "
        )
    X, y = case.load()
    check = checker(case, X, y, 1e-4 if isinstance(case.loss, Quantile) else 1e-8)
    if contender != "scikit-learn":
        timed(work, contender, lambda: ours(case, X, y), check)
    elif isinstance(loss, Huber):  # it fits a scale too, so its objective is only close to ours
        timed(work, contender, lambda: peers.weights_of(HuberRegressor(alpha=0).fit(X, y)), check)
    else:
        started = time.perf_counter()
        QuantileRegressor(quantile=loss.q, alpha=0).fit(X[:4000], y[:4000])
        absent(
            work,
            contender,
            f"not run: 2% of the rows take it {time.perf_counter() - started:.2g} s",
        )


def test_time_grows_with_the_rows(measured):
    X, y = problem("raw", 2_000_000, 100)

    def seconds(rows):
        started = time.perf_counter()
        assert gdfast.fit(X[:rows], y[:rows]).stop_reason == "converged"
        return time.perf_counter() - started

    ratio = min(seconds(2_000_000) for _ in range(5)) / min(seconds(200_000) for _ in range(5))
    name = "time for 2,000,000 rows over time for 200,000, 100 raw columns"
    measured(SQUARED, name, f"{ratio:.1f}×", "at most 11×", ratio <= 11)
