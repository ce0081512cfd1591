"""`fit` on a real Dask cluster, on loopback, against `fit` on the same rows in memory."""

import os
import signal
from contextlib import contextmanager
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gdfast
from test_chunks import LOSSES, ROWS, assert_same_weights, by_label, table

da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")

LENGTHS = (7, 0, 143, 200, 50, 200)


@contextmanager
def start_cluster():
    # Dask sets OMP_NUM_THREADS=1 in this process too, which would leave later tests one thread.
    with (
        mock.patch.dict(os.environ),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            silence_logs=50,
        ) as cluster,
    ):
        yield cluster


@pytest.fixture(scope="module")
def cluster():
    with start_cluster() as running:
        yield running


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster) as connected:
        yield connected


def spread(data):
    return {
        name: da.from_array(values, chunks=(LENGTHS, *values.shape[1:]))
        for name, values in data.items()
    }


def frame_of(data):
    return pd.DataFrame(data["X"], columns=["a", "b", "c"]).assign(y=data["y"])


@pytest.mark.parametrize("loss", LOSSES)
def test_arrays_give_the_optimum(loss, client):
    data = by_label(table(loss))
    data["sample_weight"] = np.maximum(np.linspace(-0.1, 2.0, ROWS), 0.0)
    ours, theirs = gdfast.fit(**spread(data), loss=loss), gdfast.fit(**data, loss=loss)
    assert (ours.stop_reason, ours.backend) == ("converged", "cpp")
    assert ours.final_loss == pytest.approx(theirs.final_loss, rel=1e-8)


def test_frames_keep_their_names(client):
    frame = frame_of(table("logistic"))
    lazy = dd.from_pandas(frame, npartitions=4)
    lazy, frame = lazy[lazy.a > -1.0], frame[frame.a > -1.0]
    ours = gdfast.fit(lazy[["a", "b", "c"]], lazy.y, loss="logistic")
    theirs = gdfast.fit(frame[["a", "b", "c"]], frame.y, loss="logistic")
    assert ours.feature_names == ("a", "b", "c")
    assert_same_weights(ours, theirs)
    assert_allclose(ours.predict_proba(lazy[["c", "b", "a"]]), theirs.predict_proba(frame))


@pytest.mark.parametrize("y_kind", ["array", "series", "numpy"])
@pytest.mark.parametrize("X_kind", ["blocks", "frame", "unknown lengths"])
def test_arguments_are_paired_however_they_are_cut(X_kind, y_kind, client):
    data = table()
    lazy = dd.from_pandas(frame_of(data), npartitions=4)
    X = {
        "blocks": da.from_array(data["X"], chunks=(250, 2)),
        "frame": lazy[["a", "b", "c"]],
        "unknown lengths": lazy[["a", "b", "c"]].values,
    }[X_kind]
    y = {"array": da.from_array(data["y"], chunks=170), "series": lazy.y, "numpy": data["y"]}
    assert_same_weights(gdfast.fit(X, y[y_kind], offset=2.0), gdfast.fit(**data, offset=2.0))


def test_a_given_rate_takes_the_same_steps(client):
    data = table("poisson")
    options = {"loss": "poisson", "optimizer": "adam", "learning_rate": 0.1, "epochs": 5}
    ours, theirs = gdfast.fit(**spread(data), **options), gdfast.fit(**data, **options)
    assert_same_weights(ours, theirs)
    assert_allclose(ours.history.loss, theirs.history.loss, rtol=1e-12)


def test_a_pass_is_a_task_a_worker_and_no_shard_moves(client):
    X = da.random.default_rng(0).normal(size=(80_000, 5), chunks=(10_000, 5))
    X, y = client.persist([X, (X[:, 0] + da.sin(9.0 * X[:, 1])) > 0.0])
    distributed.wait([X, y])
    notes = []

    def note(model):
        notes.append(
            client.run(
                lambda dask_worker: (
                    dask_worker.state.executed_count,
                    dask_worker.transfer_outgoing_bytes_total,
                )
            )
        )

    gdfast.fit(X, y, loss="logistic", learning_rate=0.1, epochs=6, callback=note)
    tasks, sent = np.subtract(list(notes[4].values()), list(notes[1].values())).T
    assert tasks.tolist() == [3, 3]
    assert sent.sum() < 10_000


def test_without_a_client_partitions_stream_as_chunks():
    data, options = table(), {"batch_size": 50, "learning_rate": 0.1, "epochs": 2}
    assert_same_weights(gdfast.fit(**spread(data), **options), gdfast.fit(**data, **options))


def test_what_cannot_be_distributed_is_refused(client):
    data = spread(table())
    with pytest.raises(ValueError, match="mini-batches cannot be distributed"):
        gdfast.fit(**data, batch_size=32)
    with pytest.raises(ValueError, match="row for each of the 600 rows"):
        gdfast.fit(data["X"], data["y"][1:])
    lazy = dd.from_pandas(frame_of(table()), npartitions=4)
    with pytest.raises(ValueError, match="4 partitions, but y has 2"):
        gdfast.fit(lazy[["a"]], lazy.y.repartition(npartitions=2))


@pytest.mark.parametrize("name", ["X", "y", "sample_weight", "offset"])
def test_errors_name_the_partition(name, client):
    data = table() | {"sample_weight": np.ones(ROWS), "offset": np.zeros(ROWS)}
    data[name][160] = np.nan
    with pytest.raises(ValueError, match=f"in partition 3, {name} has a missing .* row 10"):
        gdfast.fit(**spread(data))


def test_a_worker_killed_mid_fit_changes_nothing():
    data = table("logistic")
    with start_cluster() as cluster, distributed.Client(cluster) as client:
        killed = []

        def kill_a_worker(model):
            if not killed:
                held = client.has_what()
                victim = max(held, key=lambda worker: len(held[worker]))
                killed.append(client.run(os.getpid, workers=[victim])[victim])
                os.kill(killed[0], signal.SIGKILL)

        model = gdfast.fit(**spread(data), loss="logistic", callback=kill_a_worker)
        assert killed[0] not in client.run(os.getpid).values()
    assert model.epochs_run > 2
    assert_same_weights(model, gdfast.fit(**data, loss="logistic"))


def test_a_lazy_frames_index_is_checked_against_the_targets():
    frame, y = pd.DataFrame({"x": np.arange(6.0)}), pd.Series(np.arange(6.0))
    with pytest.raises(ValueError, match="different pandas indexes"):
        gdfast.fit(frame, y).evaluate(dd.from_pandas(frame, npartitions=2), y[::-1])
