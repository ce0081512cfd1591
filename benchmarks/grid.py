"""Looks for slow corners: times a seeded spread of fits over every axis, beside generic peers.

Usage: python benchmarks/grid.py [WORD...] prints each cell whose name has all the words.
"""

import itertools
import math
import sys
import time
import warnings
from contextlib import suppress
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import scipy.optimize
import scipy.sparse
from sklearn.linear_model import SGDClassifier, SGDRegressor

import gdfast
from gdfast import losses, optimizers

SHAPES = [
    (100, 1),
    (100, 100),
    (100, 100_000),
    (3_000, 10),
    (3_000, 3_000),
    (30_000, 40),
    (100_000, 300),
    (1_000_000, 20),
    (10_000_000, 1),
]
STORAGES = ["row-major", "column-major", "CSR"]
RULES = ["gd", "momentum", "nesterov", "adagrad", "rmsprop", "adam"]
#: None is the full batch; "default" is a fit with no rate.
BATCHES = [1, 32, 1_024, None, "default"]
LOSSES = {name: kind() for name, kind in losses.BY_NAME.items()} | {"huber": losses.Huber(1.0)}
CLASSES, L2, RATE = 5, 1e-3, 1e-3
_SGD_LOSSES = {"squared": "squared_error", "huber": "huber", "absolute": "epsilon_insensitive"}
_SGD_LOSSES |= {"logistic": "log_loss", "hinge": "hinge"}
#: OpenBLAS's threads spin for this long after a call, and would slow whoever is timed next.
_SETTLING_SECONDS = 0.15


class Cell(NamedTuple):
    rows: int
    columns: int
    storage: str
    dtype: str
    loss: str
    rule: str
    batch: int | str | None

    def __str__(self):
        run = (
            "no tuning" if self.batch == "default" else f"{self.rule}, batch {self.batch or 'all'}"
        )
        return f"{self.rows:,} × {self.columns:,} {self.storage} {self.dtype}, {self.loss}, {run}"

    @property
    def epochs(self):
        """As many as a user would run: more on less data."""
        return int(np.clip(3e7 // (self.rows * (self.columns + 10)), 3, 200))


def cells():
    """Every shape × storage × batch. The other axes are dealt out evenly, in a seeded order."""
    rng = np.random.default_rng(0)

    def dealt(choices):
        while True:
            yield from rng.permutation(choices).tolist()

    dtypes, loss_names, rules = dealt(["float32", "float64"]), dealt(list(LOSSES)), dealt(RULES)
    for (rows, columns), storage in itertools.product(SHAPES, STORAGES):
        dtype = next(dtypes)
        for batch in BATCHES:
            if not (isinstance(batch, int) and batch >= rows):
                yield Cell(rows, columns, storage, dtype, next(loss_names), next(rules), batch)
        yield Cell(rows, columns, storage, dtype, next(loss_names), "gd", 1)


@lru_cache(maxsize=1)
def features(rows, columns, storage, dtype):
    """Rows of about unit length. Sparse ones hold a tenth of their cells, and 100 at most."""
    rng = np.random.default_rng(0)
    if storage == "CSR":
        each = int(np.clip(columns // 10, 1, 100))
        stretch = columns // each
        places = np.arange(each) * stretch + rng.integers(stretch, size=(rows, each))
        values = rng.standard_normal(rows * each, dtype) / math.sqrt(each)
        starts = np.arange(rows + 1, dtype=np.int32) * each
        X = scipy.sparse.csr_array(
            (values, places.astype(np.int32).ravel(), starts), (rows, columns)
        )
    else:
        X = rng.standard_normal((rows, columns), dtype) / math.sqrt(columns)
        X = np.asarray(X, order="C" if storage == "row-major" else "F")
    return X, X @ rng.standard_normal(columns), rng.standard_normal(rows)


def data(cell):
    X, signal, noise = features(*cell[:4])
    z = signal + noise
    if cell.loss == "softmax":
        return X, np.digitize(z, np.quantile(z[:1_000], np.arange(1, CLASSES) / CLASSES))
    if cell.loss == "poisson":
        return X, np.floor(np.exp(z / 2))
    return X, (z > 0.0).astype(float) if LOSSES[cell.loss].is_classifier else z


def fit(cell, X, y, **options):
    if cell.batch != "default":
        options |= {"optimizer": cell.rule, "batch_size": cell.batch, "epochs": cell.epochs}
        options["learning_rate"] = RATE
    return gdfast.fit(X, y, loss=LOSSES[cell.loss], l2=L2, **options)


def seconds(function):
    """The best of up to 5 calls, after one that compiles."""
    times = []
    while len(times) < 2 or (len(times) < 6 and sum(times[1:]) < 0.25):
        started = time.perf_counter()
        function()
        times.append(time.perf_counter() - started)
    return min(times)


def objective(loss, X, y, weights):
    """With its gradient, as a NumPy user writes it: in the dtype of X, a column an output."""
    coef = weights[:-1]
    z = X @ coef.astype(X.dtype) + weights[-1]
    if loss.name == "softmax":
        value, slope = loss.coupled_terms(z.T, y, CLASSES), z
    else:
        value, slope = loss.terms(z, y, loss.shape, 0.0)
    gradient = np.empty_like(weights)
    gradient[:-1] = X.T @ slope.astype(X.dtype) / len(y) + 2 * L2 * coef
    gradient[-1] = slope.mean(axis=0)
    return value.mean() + L2 * (coef * coef).sum(), gradient


def zero_weights(cell):
    return np.zeros((cell.columns + 1, CLASSES) if cell.loss == "softmax" else cell.columns + 1)


def numpy_loop(cell, X, y):
    """Seconds for the whole run, scaled up from the steps of its first third of a second."""
    rule, weights = optimizers.BY_NAME[cell.rule](), zero_weights(cell)
    size, first, second = cell.batch or cell.rows, 0 * weights, 0 * weights
    order, steps = np.random.default_rng(0).permutation(cell.rows), -(-cell.rows // size)
    (first_decay, second_decay, _), started = rule.settings, time.perf_counter()
    for step in range(1, steps * cell.epochs + 1):
        rows = order[step % steps * size :][:size]
        batch = (X, y) if cell.batch is None else (X[rows], y[rows])
        gradient = objective(LOSSES[cell.loss], *batch, weights)[1]
        corrections = 1 / (1 - first_decay**step), 1 / (1 - second_decay**step)
        constants = optimizers.Constants(*rule.settings, *corrections)
        direction, _, first, second = rule.move(gradient, first, second, constants)
        weights -= RATE * direction
        if (spent := time.perf_counter() - started) > 0.3:
            break
    return spent * steps * cell.epochs / step


def scikit_learn_sgd(cell, X, y):
    kind = SGDClassifier if LOSSES[cell.loss].is_classifier else SGDRegressor
    options = {"learning_rate": "constant", "eta0": RATE, "max_iter": cell.epochs, "tol": None}
    started = time.perf_counter()
    kind(loss=_SGD_LOSSES[cell.loss], alpha=2 * L2, **options).fit(X, y)
    return time.perf_counter() - started


def scipy_lbfgs(cell, X, y, optimum, patience):
    """Seconds until it first comes close. It is told the optimum, so it pays for no stop rule.

    If it fails, the time is infinite, or `patience` if it had not yet given up.
    """
    start, loss, started = zero_weights(cell), LOSSES[cell.loss], time.perf_counter()
    close = optimum * (1 + (1e-4 if loss.is_kinked else 1e-6))

    def function(weights):
        value, gradient = objective(loss, X, y, weights.reshape(start.shape))
        if value <= close or time.perf_counter() - started > patience:
            raise TimeoutError
        return value, gradient.ravel()

    with suppress(TimeoutError):
        options = {"ftol": 0.0, "gtol": 0.0}
        scipy.optimize.minimize(function, start.ravel(), (), "L-BFGS-B", True, options=options)
        return math.inf
    return time.perf_counter() - started


class Timing(NamedTuple):
    cell: Cell
    #: The C++ backend's seconds, by the number of threads.
    threads: dict
    numba: float
    peer: str
    peer_seconds: float
    #: An epoch's time over that of reading X and y once, on one thread.
    reads: float

    @property
    def lead(self):
        return self.peer_seconds / self.threads[2]

    def best_with(self, other):
        """Each contender's better time."""
        faster_peer = min(self, other, key=lambda timing: timing.peer_seconds)
        return faster_peer._replace(
            threads={n: min(time, other.threads[n]) for n, time in self.threads.items()},
            numba=min(self.numba, other.numba),
            reads=min(self.reads, other.reads),
        )


def measure(cell):
    X, y = data(cell)
    run = partial(fit, cell, X, y)
    time.sleep(_SETTLING_SECONDS)
    threads = {count: seconds(partial(run, threads=count)) for count in (1, 2, 8)}
    numba = seconds(partial(run, threads=2, backend="numba"))
    model, stored = run(), (X.data, X.indices, y) if cell.storage == "CSR" else (X, y)
    read = seconds(lambda: [array.ravel("K").view(np.uint32).max() for array in stored])
    if cell.batch == "default":
        peer = partial(scipy_lbfgs, cell, X, y, model.final_loss, max(0.5, 4 * threads[2]))
        peers = {"SciPy L-BFGS": peer}
    else:
        peers = {"NumPy loop": partial(numpy_loop, cell, X, y)}
    if (cell.rule, cell.batch) == ("gd", 1) and cell.loss in _SGD_LOSSES:
        peers["scikit-learn"] = partial(scikit_learn_sgd, cell, X, y)
    times = {name: peer() for name, peer in peers.items()}
    times |= {name: min(times[name], peers[name]()) for name in times if times[name] < 0.2}
    best = min(times, key=times.get)
    return Timing(cell, threads, numba, best, times[best], threads[2] / model.epochs_run / read)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for cell in cells():
        if all(word in str(cell) for word in sys.argv[1:]):
            found = measure(cell)
            one, two, eight = found.threads.values()
            print(
                f"{cell!s:72} {two * 1e3:9.2f} ms  lead {found.lead:7.1f}  2 threads "
                f"{two / one:4.2f}  8 threads {eight / two:4.2f}  Numba {found.numba / two:5.2f}  "
                f"reads {found.reads:6.1f}  {found.peer}",
                flush=True,
            )
