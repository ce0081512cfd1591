"""Fit a raw table with no tuning, then time the three backends on a large problem."""

import timeit

import numpy as np
from sklearn.datasets import load_diabetes

import gdfast

gdfast.show_config()

table = load_diabetes(scaled=False)
model = gdfast.fit(table.data, table.target)
with_ones = np.column_stack([table.data, np.ones(len(table.data))])
exact = np.linalg.lstsq(with_ones, table.target)[0]
found = np.append(model.coef, model.intercept)

print("\nThe diabetes table (Efron, Hastie, Johnstone and Tibshirani 2004), unscaled")
print(f"gdfast.fit(X, y): {model.stop_reason} on {model.backend}, loss {model.final_loss:.6f}")
print(f"{'':>10} {'gdfast':>18} {'exact':>18}")
for name, ours, theirs in zip([*table.feature_names, "intercept"], found, exact, strict=True):
    print(f"{name:>10} {ours:18.10f} {theirs:18.10f}")
np.testing.assert_allclose(found, exact, rtol=1e-8)

rng = np.random.default_rng(0)
X = rng.random((1_000_000, 100))
X *= np.geomspace(0.1, 100, 100)
y = X @ rng.standard_normal(100) + rng.standard_normal(len(X))

print(f"\n{len(X):,} × {X.shape[1]} raw columns (Numba compiles on its first use)")
print(f"{'backend':>10} {'one gradient':>14} {'whole fit':>12} {'final loss':>12}")
for backend in ("cpp", "numba", "numpy"):
    large = gdfast.fit(X, y, backend=backend)
    gradient, fit = (
        min(timeit.repeat(job, number=1, repeat=3))
        for job in (
            lambda: gdfast.loss_and_gradient(X, y, large.coef, backend=backend),  # noqa: B023
            lambda: gdfast.fit(X, y, backend=backend),  # noqa: B023
        )
    )
    print(f"{backend:>10} {1e3 * gradient:11.0f} ms {1e3 * fit:9.0f} ms {large.final_loss:12.7f}")
