"""Chunks against an array, data beyond a memory cap, and a Dask cluster against dask-ml."""

import json
import os
import subprocess
import sys
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import gdfast
from harness import Target, Work, is_installed

SECTION = "Beyond memory and one machine"
ROWS, COLUMNS, CHUNKS = 1_000_000, 100, 10
CLUSTER_ROWS, CLUSTER_COLUMNS, PARTITIONS = 2_000_000, 50, 8
CAP_MB = 256


def draw(rows, columns, seed=0):
    """Features, a quantity and a label."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, columns))
    z = X @ np.linspace(-0.3, 0.3, columns) + rng.logistic(size=rows)
    return X, z, (z > 0.0).astype(np.float64)


def within(best, tol, objective):
    def check(result):
        gap = objective(result) / best - 1.0
        return None if gap <= tol else f"{gap:.1e} above the optimum"

    return check


@pytest.fixture(scope="module")
def table():
    return draw(ROWS, COLUMNS)


@pytest.mark.parametrize("contender", ["gdfast", "gdfast on an array"])
@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_chunks_in_memory(timed, table, loss, contender):
    X, y = table[0], table[1 if loss == "squared" else 2]
    chunks = list(zip(np.split(X, CHUNKS), np.split(y, CHUNKS), strict=True))
    work = Work(
        SECTION,
        f"{loss} loss over {CHUNKS} chunks in memory, {ROWS:,} × {COLUMNS}",
        (Target(1 / 1.25, "gdfast on an array"),),
    )
    data = (lambda: chunks,) if contender == "gdfast" else (X, y)
    check = within(gdfast.fit(X, y, loss=loss).final_loss, 1e-7, lambda fit: fit.evaluate(X, y))
    timed(work, contender, lambda: gdfast.fit(*data, loss=loss), check)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Chunks of 8 MB on disk, and the loss of their exact least-squares fit."""
    folder, gram, rows = tmp_path_factory.mktemp("chunks"), 0.0, 0
    for number in range(4 * CAP_MB // 8):
        X, y, _ = draw(10_000, 99, seed=number)
        np.save(folder / f"{number}.npy", np.column_stack([X, y]))
        block = np.column_stack([X, np.ones(len(y)), y])
        gram, rows = gram + block.T @ block, rows + len(y)
    yield folder, np.linalg.cholesky(gram)[-1, -1] ** 2 / rows
    for file in folder.iterdir():
        file.unlink()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc, and needs RLIMIT_DATA enforced")
@pytest.mark.parametrize(("optimizer", "tol"), [("lbfgs", 1e-7), ("adam", 1e-2)])
def test_data_four_times_a_memory_cap(measured, files, optimizer, tol):
    folder, best = files
    script = Path(__file__).with_name("capped_fit.py")
    output = subprocess.check_output([sys.executable, script, folder, str(CAP_MB), optimizer])
    loss, growth = json.loads(output)
    assert loss == pytest.approx(best, rel=tol)
    name = f"memory that {optimizer} adds, on {4 * CAP_MB:,} MB in 8 MB chunks"
    measured(SECTION, name, f"{growth:.0f} MB", f"under a cap of {CAP_MB} MB", growth < CAP_MB)


@pytest.fixture(scope="module", autouse=True)
def restore_environment():
    """Dask sets OMP_NUM_THREADS=1 in this process too, which would slow all later benchmarks."""
    with mock.patch.dict(os.environ):
        yield


@pytest.fixture(scope="module")
def on_cluster():
    """Persisted Dask arrays, and a check of (coef, intercept) against the fit in memory."""
    import dask.array as da
    from distributed import Client, LocalCluster, wait

    X, _, y = draw(CLUSTER_ROWS, CLUSTER_COLUMNS)
    check = within(
        gdfast.fit(X, y, loss="logistic").final_loss,
        1e-6,
        lambda weights: gdfast.loss_and_gradient(X, y, *weights, loss="logistic")[0],
    )
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    with cluster, Client(cluster) as client:
        workers, arrays = list(client.nthreads()), []
        for values in (X, y):
            blocks = []
            for number, part in enumerate(np.split(values, PARTITIONS)):
                future = client.scatter(part, workers=[workers[number % 2]])
                # The copy is an ordinary aligned array, not a view of the message it came in.
                blocks.append(da.from_delayed(future, part.shape, part.dtype).map_blocks(np.copy))
            arrays.append(da.concatenate(blocks).persist())
        wait(arrays)
        yield *arrays, check


@pytest.mark.parametrize("contender", ["gdfast", "dask-ml lbfgs", "dask-ml newton"])
def test_logistic_on_two_workers(timed, absent, request, contender):
    name = f"logistic on two Dask workers, {CLUSTER_ROWS:,} × {CLUSTER_COLUMNS}"
    work = Work(SECTION, name, (Target(5.0),), warms_peers=False)
    if contender != "gdfast" and not is_installed("dask_ml"):
        absent(work, contender)
        return
    X, y, check = request.getfixturevalue("on_cluster")

    def ours():
        model = gdfast.fit(X, y, loss="logistic")
        return model.coef, model.intercept

    def theirs(X=X, y=y, **options):
        with warnings.catch_warnings(action="ignore"):
            from dask_ml.linear_model import LogisticRegression

            # A huge C stands for no penalty.
            model = LogisticRegression(solver=contender.split()[1], C=1e12, **options).fit(X, y)
        return model.coef_, model.intercept_

    if contender != "gdfast":  # a short run, so that no worker's imports are timed
        step = CLUSTER_ROWS // 2000
        theirs(X[::step], y[::step], max_iter=1)
    timed(work, contender, ours if contender == "gdfast" else theirs, check)
