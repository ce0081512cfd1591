"""Products that keep clear of NumPy's BLAS threads.

NumPy and SciPy each bring a BLAS whose threads spin after a call. Factorisations are SciPy's, and
one that follows a product of NumPy's can take twenty times as long.
"""

import numpy as np
from scipy.linalg.blas import dgemv, dsyrk

from gdfast._types import Array, Matrix

#: BLAS starts no threads for fewer cells.
_FEW = 8192


def dot(left: Array, right: Array) -> float:
    return float(left @ right if len(left) <= _FEW else np.einsum("i,i", left, right))


def times(matrix: Matrix, vector: Array) -> Array:
    product: Array
    if matrix.size <= _FEW or not isinstance(matrix, np.ndarray):
        product = matrix @ vector
    elif matrix.flags.f_contiguous:
        product = dgemv(1.0, matrix, vector)
    else:
        product = dgemv(1.0, matrix.T, vector, trans=True)
    return product


def lower_gram(rows: Array) -> Array:
    """The lower triangle of ``rowsᵀ rows``, which is all that `Cholesky` reads."""
    upper: Array = dsyrk(1.0, rows, trans=True) if rows.flags.f_contiguous else dsyrk(1.0, rows.T)
    return upper.T
