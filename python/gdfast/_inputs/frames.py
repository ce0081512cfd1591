"""pandas and Polars frames, and Arrow tables. No library is imported: a frame brings its own."""

import sys
from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gdfast._inputs.cells import Names, place, refuse_kind


def _is_from(library: str, values: object) -> bool:
    module = sys.modules.get(library)
    return module is not None and isinstance(values, (module.DataFrame, module.Series))


def is_frame(values: object) -> bool:
    return _is_from("pandas", values) or _is_from("polars", values)


def _is_arrow(values: object) -> bool:
    """NumPy reads the cells of these, so only their names need care."""
    module = sys.modules.get("pyarrow")
    return module is not None and isinstance(values, (module.Table, module.RecordBatch))


def is_missing(value: object) -> bool:
    pandas = sys.modules.get("pandas")
    if value is None or (pandas is not None and (value is pandas.NA or value is pandas.NaT)):
        return True
    return bool(value != value)


def column_names(values: Any) -> Names:
    if type(values) is np.ndarray:
        return None
    if _is_arrow(values):
        return tuple(values.column_names)
    if not (is_frame(values) and hasattr(values, "columns")):
        return None
    columns = values.columns
    return tuple(map(str, columns if isinstance(columns, list) else columns.tolist()))


def require_distinct(names: Names) -> Names:
    if names and len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise ValueError(f"X has more than one column named {repeated[0]!r}; rename them")
    return names


def match_columns(X: Any, wanted: Names) -> Any:
    """The frame's columns in the order that the model was trained on. Others are left out."""
    if wanted and isinstance(X, list) and X and _is_from("pandas", X[0]) and X[0].ndim == 1:
        X = sys.modules["pandas"].DataFrame(X)  # rows taken from a frame, which carry its names
    names = column_names(X) if wanted else None
    if wanted is None or names is None or names == wanted:
        return X
    require_distinct(names)
    positions = {name: position for position, name in enumerate(names)}
    if missing := [name for name in wanted if name not in positions]:
        # pandas' default numbering is no names.
        if _is_from("pandas", X) and list(X.columns) == list(range(len(wanted))):
            return X
        raise ValueError(f"X lacks columns that the model was trained on: {missing}")
    order = [positions[name] for name in wanted]
    if _is_arrow(X):
        return X.select(order)
    return X.iloc[:, order] if _is_from("pandas", X) else X[:, order]


def reordered(table: Any, wanted: Names) -> Any:
    """A frame with just the wanted names, in their order. Other names count by position."""
    names = column_names(table) if wanted else None
    is_permuted = names and wanted and set(names) == set(wanted)
    return match_columns(table, wanted) if is_permuted else table


def check_same_index(**arguments: Any) -> None:
    """Rows are paired by position, which is wrong if pandas would pair them otherwise."""
    if (pandas := sys.modules.get("pandas")) is None:
        return
    kinds = pandas.DataFrame, pandas.Series
    indexed = [(name, value.index) for name, value in arguments.items() if isinstance(value, kinds)]
    for name, index in indexed[1:]:
        first_name, first_index = indexed[0]
        if len(index) == len(first_index) and not index.equals(first_index):
            raise ValueError(
                f"{first_name} and {name} have different pandas indexes, so their rows may not "
                f"belong together. Align them with {name}.loc[{first_name}.index], or pass "
                f"{name}.to_numpy() to pair them by position."
            )


def numbers_in(name: str, frame: Any) -> NDArray[Any]:
    """The frame's cells, with NaN for missing ones. One block of floats is not copied."""
    from_pandas = _is_from("pandas", frame)
    is_table = hasattr(frame, "columns")
    dtypes = list(frame.dtypes) if is_table else [frame.dtype]
    kinds = {
        dtype: _pandas_kind(dtype) if from_pandas else _polars_kind(dtype) for dtype in set(dtypes)
    }
    for column, dtype in enumerate(dtypes):
        if kinds[dtype] not in "biufO":
            cell = (0, column) if is_table else (0,)
            refuse_kind(name, kinds[dtype], place(cell, column_names(frame)))
    if not from_pandas:
        polars = sys.modules["polars"]
        cells = (
            frame if list(kinds) == [polars.Float32] else frame.cast(polars.Float64)
        ).to_numpy()
    elif "O" in kinds.values() or (len(kinds) == 1 and isinstance(dtypes[0], np.dtype)):
        cells = frame.to_numpy()
    else:
        cells = frame.to_numpy(dtype=np.float64, na_value=np.nan)
    return np.asarray(cells)


def _pandas_kind(dtype: Any) -> str:
    if dtype.kind == "O" and not isinstance(dtype, np.dtype):
        return "M" if dtype.name.startswith("period") else "U"
    return str(dtype.kind)


def _polars_kind(dtype: Any) -> str:
    if dtype.is_numeric() or dtype in (sys.modules["polars"].Boolean, sys.modules["polars"].Null):
        return "f"
    return "M" if dtype.is_temporal() else "U"
