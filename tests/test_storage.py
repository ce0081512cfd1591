"""However the numbers are stored, the model is the same and the inputs are left alone."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import gdfast
from loss_table import LOSSES
from samples import STORAGES, WIDE, X_A, Y_A, assert_same_run, draw, line, read_only

FORMATS = ["csr", "csc", "coo", "bsr", "dia", "dok", "lil"]


def misaligned(X):
    array = np.zeros(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    array[:] = X
    return array


def field_of_records(X):
    records = np.zeros(X.shape, [("flag", "i4"), ("value", "f8")])
    records["value"] = X
    return records["value"]


CONTAINERS = STORAGES | {
    "lists": np.ndarray.tolist,
    "tuples": lambda X: tuple(map(tuple, X)),
    "flat": np.ravel,
    "range": lambda X: range(len(X)),
    "misaligned": misaligned,
    "field_of_records": field_of_records,
    "nothing_masked": np.ma.masked_invalid,
    "matrix": lambda X: sparse.csr_matrix(X).todense(),
    "flat_sparse": lambda X: sparse.coo_array(X.ravel()),
    "sparse_integers": lambda X: sparse.csr_array(X.astype(np.int8)),
    **{
        dtype: lambda X, dtype=dtype: X.astype(dtype)
        for dtype in ["int64", "uint8", "float16", "float32", "longdouble", ">f8", "object"]
    },
}


@pytest.mark.parametrize("store", CONTAINERS.values(), ids=CONTAINERS)
def test_any_container_gives_the_same_line_and_is_left_untouched(backend, store):
    X, y = store(X_A[:, None].copy()), Y_A + 500
    before = pickle.dumps((vars(X).get("data") if sparse.issparse(X) else X, y))
    indices = getattr(X, "indices", np.zeros(0)).copy()
    model = gdfast.fit(X, y, backend=backend)
    assert line(model) == pytest.approx((1.4, 500.9), abs=1e-9)
    assert_allclose(model.predict(X), 1.4 * X_A + 500.9, strict=True)
    assert pickle.dumps((vars(X).get("data") if sparse.issparse(X) else X, y)) == before
    assert np.array_equal(getattr(X, "indices", np.zeros(0)), indices)


@pytest.mark.parametrize(
    "store",
    [
        list,
        read_only,
        misaligned,
        field_of_records,
        lambda v: v.astype(np.float32),
        lambda v: v.astype(np.uint8),
        lambda v: v[::-1].copy()[::-1],
    ],
    ids=["list", "read_only", "misaligned", "field", "float32", "uint8", "reversed"],
)
@pytest.mark.parametrize(
    "run", [{}, {"learning_rate": 0.01, "batch_size": 2, "epochs": 3}], ids=str
)
def test_targets_weights_and_offsets_take_any_container(backend, store, run):
    tables = {"y": Y_A, "sample_weight": X_A + 1, "offset": X_A**2}
    model = gdfast.fit(X_A, **{k: store(v) for k, v in tables.items()}, backend=backend, **run)
    assert_same_run(model, gdfast.fit(X_A, **tables, backend=backend, **run))


def test_integers_too_large_for_float32_keep_their_digits():
    model = gdfast.fit(X_A.astype(np.int32) + 2**30, Y_A.astype(np.int64) + 2**40)
    assert model.coef == pytest.approx([1.4], abs=1e-3)


def test_rows_that_share_memory_are_read_as_they_appear(backend):
    series = np.random.default_rng(0).normal(size=200)
    X = np.lib.stride_tricks.sliding_window_view(series[:-1], WIDE)
    for run in ({}, {"learning_rate": 0.01, "batch_size": 4, "epochs": 2}):
        model, copied = (
            gdfast.fit(A, series[WIDE:], backend=backend, **run) for A in (X, X.copy())
        )
        assert_same_run(model, copied)


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("name", FORMATS)
def test_every_sparse_format_gives_the_dense_model(name, kind):
    X, y = draw(rows=60, columns=20, density=0.15)
    X[::7], X[:, 4] = 0.0, 0.0
    stored = getattr(sparse, f"{name}_{kind}")(X)
    model, dense = gdfast.fit(stored, y), gdfast.fit(X, y)
    assert_allclose(model.coef, dense.coef, atol=1e-7)
    assert_allclose(model.predict(stored), dense.predict(X), atol=1e-7, strict=True)


def test_duplicate_entries_add_up_without_overflow(backend):
    X = sparse.coo_array((np.full(6, 100, np.int8), ([1, 2, 2, 3, 3, 3], [0] * 6)), (4, 1))
    assert line(gdfast.fit(X, Y_A, backend=backend)) == pytest.approx((0.014, 0.9))


@pytest.mark.parametrize("run", [{}, {"batch_size": 2}, {"learning_rate": 0.1}], ids=str)
def test_a_sparse_matrix_with_nothing_stored_fits_the_mean(backend, run):
    model = gdfast.fit(sparse.csr_array((4, 3)), Y_A, backend=backend, **run)
    assert not model.coef.any()
    assert model.final_loss == pytest.approx(3.5, rel=1e-2)


DAMAGE = {
    "index_too_large": lambda X: X.indices.__setitem__(2, 4),
    "negative_index": lambda X: X.indices.__setitem__(2, -1),
    "indices_cut_short": lambda X: setattr(X, "indices", X.indices[:-1]),
    "values_cut_short": lambda X: setattr(X, "data", X.data[:-1]),
    "float_indices": lambda X: setattr(X, "indices", X.indices + 0.5),
    "index_that_wraps": lambda X: setattr(X, "indices", X.indices.astype(np.int64) + 2**32),
    "indptr_falls": lambda X: X.indptr.__setitem__(1, 3),
    "indptr_starts_late": lambda X: X.indptr.__setitem__(0, 1),
    "indptr_past_the_end": lambda X: X.indptr.__setitem__(-1, 10**6),
    "indptr_cut_short": lambda X: setattr(X, "indptr", X.indptr[:-1]),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
@pytest.mark.parametrize("name", ["csr", "csc", "bsr"])
def test_malformed_index_arrays_are_refused(name, damage):
    X, model = sparse.eye_array(4, format="csr").asformat(name), gdfast.fit(np.eye(4), Y_A)
    damage(X)
    for call in (lambda X: gdfast.fit(X, Y_A), model.predict, gdfast.max_learning_rate):
        with pytest.raises(ValueError, match="malformed sparse"):
            call(X)


@pytest.mark.parametrize("position", [-1, 4])
@pytest.mark.parametrize("name", ["coo", "lil"])
def test_positions_outside_the_matrix_are_refused(name, position):
    X = sparse.eye_array(4, format="csr").asformat(name)
    (X.col if name == "coo" else X.rows[0])[0] = position
    with pytest.raises(ValueError, match="malformed sparse"):
        gdfast.fit(X, Y_A)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("run", [{}, {"learning_rate": 0.1, "epochs": 2}], ids=str)
def test_a_memory_map_is_used_in_place(tmp_path, dtype, order, run):
    X, y = draw(rows=100_000, columns=100)
    np.save(tmp_path / "X.npy", X.astype(dtype, order=order))
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    expected = gdfast.fit(X, y, **run)
    tracemalloc.start()
    model = gdfast.fit(mapped, y, **run)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < mapped.nbytes / 2
    assert_allclose(model.coef, expected.coef, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("order", ["C", "F"])
def test_cells_past_32_bit_offsets_are_read(backend, tmp_path, order):
    rows, columns = 2**26 + 2**22, 32
    X = np.memmap(tmp_path / "holes", np.float32, "w+", shape=(rows, columns), order=order)
    y = np.zeros(rows, np.float32)
    X[-4:, -1], y[-4:] = X_A, Y_A
    tracemalloc.start()
    model = gdfast.fit(X, y, fit_intercept=False, backend=backend)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(model.coef, [0.0] * 31 + [25 / 14], atol=1e-6)
    assert peak < X.nbytes / 4


@pytest.mark.parametrize("name", ["squared", "logistic", "softmax"])
def test_very_sparse_rows_have_the_curvature_of_their_dense_copy(backend, name):
    X, y = draw(LOSSES[name], 3_000, 120, density=0.02)
    X[:, 0] = 1e4 + np.cos(np.arange(len(y)))
    options = {"loss": name, "l2": 1e-4, "sample_weight": 1.0 + np.arange(len(y)) % 3}
    model = gdfast.fit(sparse.csr_array(X), y, backend=backend, **options)
    dense = gdfast.fit(X, y, **options)
    assert model.final_loss == pytest.approx(dense.final_loss, rel=1e-10)
    assert model.epochs_run <= dense.epochs_run + 2


@pytest.mark.parametrize("shape", [(70, 40_000), (9_000, 300), (800_000, 3)])
def test_a_column_major_copy_for_shuffling_has_every_cell(shape):
    X = np.asfortranarray(np.random.default_rng(0).random(shape, np.float32))
    run = {"learning_rate": 1e-6, "epochs": 1, "batch_size": 32, "threads": 2}
    by_columns, by_rows = (gdfast.fit(each, X[:, 0], **run) for each in (X, X.copy()))
    assert (by_columns.coef == by_rows.coef).all()
