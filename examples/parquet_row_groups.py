"""Fit a Parquet file one row group at a time, so that it never has to fit in memory.

Needs pandas and pyarrow. It writes its own file, sorted by label as exports often are.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

import gdfast

FEATURES, LABEL = ["distance_km", "parcels", "rain_mm"], "status"


def row_groups(path):
    with pq.ParquetFile(path) as file:
        for number in range(file.num_row_groups):
            frame = file.read_row_group(number, columns=[*FEATURES, LABEL]).to_pandas()
            yield frame[FEATURES], frame[LABEL]


def write_deliveries(path, rows=100_000):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "distance_km": rng.gamma(2.0, 40.0, rows),
            "parcels": rng.poisson(12, rows),
            "rain_mm": rng.exponential(3.0, rows),
        }
    )
    risk = frame @ [0.01, 0.05, 0.2] - 3.0
    frame[LABEL] = np.where(risk + rng.logistic(size=rows) > 0.0, "late", "in time")
    frame.sort_values(LABEL).to_parquet(path, row_group_size=10_000, index=False)


def main():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "deliveries.parquet"
        write_deliveries(path)
        # A function, because each pass reads the file again.
        model = gdfast.fit(partial(row_groups, path), loss="logistic")
    print(model)
    print("The data was drawn with 0.01, 0.05 and 0.2, and an intercept of -3.")


if __name__ == "__main__":
    main()
