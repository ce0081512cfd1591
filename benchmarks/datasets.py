"""Seeded problems. Only the latest large one is kept in memory."""

from functools import lru_cache
from pathlib import Path

import numpy as np
import scipy.sparse

REFERENCE_TABLES = Path(__file__).resolve().parents[2] / "shared" / "data" / "tables"


def _normal(rng, rows, columns):
    return rng.standard_normal((rows, columns), dtype=np.float32).astype(np.float64)


@lru_cache(maxsize=1)
def _features(kind, rows, columns):
    """X, and a signal of unit size that is linear in it."""
    rng = np.random.default_rng(0)
    if kind == "words":
        X = _word_counts(rng, rows, columns)
        signal = X @ rng.standard_normal(columns)
        return X, (signal - signal.mean()) / signal.std()
    X = _normal(rng, rows, columns)
    if kind == "raw":  # neighbours correlate at 0.9, scales run from 0.1 to 100, means are not 0
        for start in range(0, rows, 2048):
            block = X[start : start + 2048].T.copy()
            for j in range(1, columns):
                block[j] = 0.9 * block[j - 1] + np.sqrt(1 - 0.9**2) * block[j]
            X[start : start + 2048] = block.T
    signal = X @ rng.standard_normal(columns)
    if kind == "raw":
        X += rng.standard_normal(columns)
        X *= rng.permutation(np.geomspace(0.1, 100, columns))
    return X, signal / signal.std()


def _word_counts(rng, rows, columns, per_row=50):
    """About `per_row` distinct words a row under Zipf's law, each with the same weight."""
    draws = int(1.22 * per_row)
    words = (columns ** rng.random((rows, draws), dtype=np.float32)).astype(np.int32) - 1
    words = rng.permutation(columns).astype(np.int32)[words]
    starts = np.arange(0, rows * draws + 1, draws, dtype=np.int32)
    X = scipy.sparse.csr_matrix((np.ones(words.size), words.ravel(), starts), (rows, columns))
    X.sum_duplicates()
    X.data[:] = 1 / np.sqrt(per_row)
    return X.copy()


def problem(kind, rows, columns, target="normal"):
    """`kind` is "scaled" (independent, unit variance), "raw" or "words"."""
    X, signal = _features(kind, rows, columns)
    rng = np.random.default_rng(1)
    if target == "normal":
        return X, signal + 0.5 * rng.standard_normal(rows)
    if target == "heavy":
        return X, signal + 0.5 * rng.standard_t(2, rows)
    if target == "binary":
        return X, (2 * signal + rng.logistic(size=rows) > 0).astype(np.float64)
    if target == "counts":
        return X, rng.poisson(np.exp(1 + 0.5 * signal)).astype(np.float64)
    scores = X @ (rng.standard_normal((columns, 10)) / X[:5000].std(axis=0)[:, None])
    scores = 1.5 * (scores - scores.mean(axis=0)) / scores.std(axis=0)
    return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def real_table(name):
    """A public table with its target last, or None if the reference tables are not at hand."""
    path = REFERENCE_TABLES / f"{name}.csv.gz"
    if not path.exists():
        return None
    cells = np.loadtxt(path, delimiter=",", skiprows=1)
    return np.ascontiguousarray(cells[:, :-1]), cells[:, -1].copy()
