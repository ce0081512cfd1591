"""Small data sets, and the ways that users store them."""

import numpy as np
import pytest
from scipy import sparse

from loss_table import SQUARED

#: The optimum is a slope of 1.4 and an intercept of 0.9, with loss 1.05.
X_A, Y_A = np.array([0.0, 1, 2, 3]), np.array([1.0, 3, 2, 6])
HOURS, MARKS = np.arange(1.0, 7), np.array([52.0, 55, 61, 64, 70, 74])

FIRST_ORDER = ["gd", "momentum", "nesterov", "adagrad", "rmsprop", "adam"]
#: Numba compiles a kernel for each narrow width, so most tests share these two.
NARROW, WIDE = 3, 19


def draw(row=SQUARED, rows=50, columns=NARROW, *, seed=0, density=1.0):
    """Well-scaled X, and noisy targets that suit the loss."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns)) * (rng.random((rows, columns)) < density)
    return X, row.draw(rng, X @ rng.normal(size=columns) / np.sqrt(columns) + 0.3)


def draw_raw(row=SQUARED, rows=400, columns=NARROW, *, seed=0):
    """The same with correlated columns, far from zero and in units from 0.01 to 1,000."""
    X, y = draw(row, rows, columns, seed=seed)
    return (X + X[:, :1] + 5.0) * np.geomspace(0.01, 1000, columns), y


def read_only(array):
    array = np.array(array)
    array.flags.writeable = False
    return array


def inside_larger(X, order):
    """A view whose neighbours are NaN, which would show if a kernel read them."""
    larger = np.full((X.shape[0] + 3, X.shape[1] + 5), np.nan, dtype=X.dtype, order=order)
    larger[1:-2, 2:-3] = X
    return larger[1:-2, 2:-3]


def with_int64_indices(X):
    matrix = sparse.csr_array(X)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


def with_unsorted_duplicates(X):
    """Each cell is stored as two halves, and each row's entries run backwards and then forwards."""
    tidy = sparse.csr_array(X)
    spans = [np.arange(*ends) for ends in zip(tidy.indptr, tidy.indptr[1:], strict=False)]
    order = np.concatenate([np.r_[span[::-1], span] for span in spans])
    return sparse.csr_array((tidy.data[order] / 2, tidy.indices[order], 2 * tidy.indptr), X.shape)


STORAGES = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "csr": sparse.csr_array,
    "part_of_rows": lambda X: inside_larger(X, "C"),
    "part_of_columns": lambda X: inside_larger(X, "F"),
    "strided": lambda X: np.repeat(np.repeat(X, 2, axis=0), 2, axis=1)[::2, ::2],
    "rows_reversed": lambda X: X[::-1].copy()[::-1],
    "columns_reversed": lambda X: np.asfortranarray(X[:, ::-1])[:, ::-1],
    "read_only": read_only,
    "csc": sparse.csc_array,
    "int64_indices": with_int64_indices,
    "unsorted_duplicates": with_unsorted_duplicates,
}
_LAYOUTS = ["rows", "columns", "csr"]

every_layout = pytest.mark.parametrize("store", [STORAGES[name] for name in _LAYOUTS], ids=_LAYOUTS)
dense_and_sparse = pytest.mark.parametrize(
    "store", [np.asarray, sparse.csr_array], ids=["dense", "sparse"]
)


def line(model):
    """A one-feature model's slope and intercept."""
    return model.coef.item(), model.intercept


def assert_same_run(model, other, rtol=1e-9):
    """To rounding; or bit for bit, with an `rtol` of 0."""
    for name in ("coef", "intercept", "final_loss"):
        ours, theirs = getattr(model, name), getattr(other, name)
        size = max(abs(other.coef).max(), np.max(abs(theirs))) if name != "final_loss" else 0.0
        np.testing.assert_allclose(ours, theirs, rtol, atol=rtol * size, err_msg=name)
    np.testing.assert_allclose(model.history.loss, other.history.loss, rtol)
