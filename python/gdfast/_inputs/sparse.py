"""SciPy's sparse formats, as checked CSR. SciPy trusts index arrays, so they are checked first."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gdfast._inputs.cells import refuse_kind
from gdfast._types import Matrix


def is_sparse(X: object) -> bool:
    module = sys.modules.get("scipy.sparse")
    return module is not None and bool(module.issparse(X))


def as_csr(X: Any) -> Matrix:
    if X.ndim > 2:
        raise ValueError(f"X must be rows × features, but its shape is {X.shape}")
    if X.dtype.kind not in "biuf":
        refuse_kind("X", X.dtype.kind, "its stored cells")
    if X.format in ("csr", "csc", "bsr"):
        _check_compressed(X)
    elif X.format == "coo":
        for positions, size in zip(X.coords, X.shape, strict=True):
            _check_positions(positions, size, len(X.data))
    if X.dtype not in (np.float32, np.float64):
        X = X.astype(np.float64)  # before duplicates are added up, which could overflow
    csr = X.reshape((-1, 1)).tocsr() if X.ndim == 1 else X.tocsr()
    if X.format == "lil":
        _check_compressed(csr)
    entries = csr.indptr[-1]
    narrow = csr.indices.dtype == csr.indptr.dtype == np.int32
    indices, row_starts = (
        np.ascontiguousarray(array, dtype=np.int32 if narrow else np.int64)
        for array in (csr.indices[:entries], csr.indptr)
    )
    return csr_view(np.ascontiguousarray(csr.data[:entries]), indices, row_starts, csr.shape[1])


def csr_view(
    values: NDArray[Any], indices: NDArray[Any], row_starts: NDArray[Any], columns: int
) -> Matrix:
    """A CSR array over these very arrays; SciPy's constructor may copy or narrow them."""
    from scipy.sparse import csr_array

    matrix = csr_array((len(row_starts) - 1, columns), dtype=values.dtype)
    matrix.data, matrix.indices, matrix.indptr = values, indices, row_starts
    return matrix


def row_range(X: Matrix, start: int, stop: int) -> Matrix:
    """Rows of a dense or sparse matrix, sharing its memory."""
    if isinstance(X, np.ndarray):
        return X[start:stop]
    row_starts = X.indptr[start : stop + 1]
    entries = slice(row_starts[0], row_starts[-1])
    return csr_view(X.data[entries], X.indices[entries], row_starts - row_starts[0], X.shape[1])


def _check_compressed(X: Any) -> None:
    shape = (1, *X.shape) if X.ndim == 1 else X.shape[::-1] if X.format == "csc" else X.shape
    major, minor = np.array(shape) // getattr(X, "blocksize", 1)
    starts = X.indptr
    if (
        starts.shape != (major + 1,)
        or starts.dtype.kind not in "iu"
        or starts[0] != 0
        or starts[-1] > min(len(X.indices), len(X.data))
        or (starts[1:] < starts[:-1]).any()
    ):
        raise ValueError(
            f"X is a malformed sparse matrix: its indptr must be {major + 1} whole numbers that "
            "rise from 0 to the number of stored cells"
        )
    _check_positions(X.indices[: starts[-1]], minor, starts[-1])


def _check_positions(positions: NDArray[Any], size: int, entries: int) -> None:
    if positions.shape != (entries,) or positions.dtype.kind not in "iu":
        raise ValueError("X is a malformed sparse matrix: it needs a whole index for each value")
    unsigned = positions.view(positions.dtype.str.replace("i", "u"))  # negatives become huge
    limit = min(int(size), int(np.iinfo(positions.dtype).max) + 1)
    if entries and int(unsigned.max()) >= limit:
        entry = int(unsigned.argmax())
        raise ValueError(
            f"X is a malformed sparse matrix: stored cell {entry} has the index "
            f"{positions[entry]}, outside 0 to {size - 1}"
        )
