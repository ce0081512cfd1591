"""Type aliases shared by the whole package."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]
#: float32 or float64, as the user gave it.
Table: TypeAlias = NDArray[np.floating[Any]]
#: A `Table` with contiguous rows or columns, or a SciPy CSR array.
Matrix: TypeAlias = Any
#: What a formula works on: an array under NumPy, a vector of lanes under Numba.
Number: TypeAlias = Any

EPSILON = float(np.finfo(np.float64).eps)
