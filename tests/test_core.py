"""`gdfast._core` is private, but every kernel in it must be right, and no call may crash."""

import gc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from gdfast import _core

ROWS, COLUMNS = 20, 3
BEST, PLAN, LOSS = _core.instruction_sets()[0], (8, 8, 2), ("squared", 1, np.zeros((1, 2)))
X, Y = np.arange(60.0).reshape(ROWS, COLUMNS) / 60, np.arange(20.0) % 2
VALUES, INDICES, STARTS = X.ravel(), np.tile(np.arange(3), ROWS), np.arange(0, 61, 3)
REFUSALS = (TypeError, ValueError)


def dataset(features=X, y=Y, weight=None, offset=None, instruction_set=BEST):
    return _core.Dataset(instruction_set, features, y, weight, offset)


def good_arguments(method):
    weights, picks = np.zeros((1, COLUMNS + 1)), np.arange(5)
    return {
        "standardised": {"shift": np.zeros(COLUMNS), "scale": np.ones(COLUMNS)},
        "evaluate": {"plan": PLAN, "loss": LOSS, "weights": weights},
        "score": {"plan": PLAN, "weights": weights, "squared": True},
        "column_moments": {"plan": PLAN, "row_weights": np.ones(ROWS)},
        "pack": {"plan": PLAN, "picks": picks, "row_weights": np.ones(5), "out": np.zeros((5, 8))},
        "gram": {"plan": PLAN, "picks": picks, "row_weights": np.ones(5)},
        "descend": {
            "plan": PLAN,
            "loss": LOSS,
            "rule": "gd",
            "rule_settings": np.array([[1.0, 0, 0, 0]]),
            "penalties": np.zeros((2, COLUMNS)),
            "fit_intercept": True,
            "batch_size": ROWS,
            "shuffle_seed": None,
            "direct": False,
            "first_step": 0,
            "steps": 2,
            "rates": np.full(2, 0.1),
            "weights": weights,
            "moments": np.zeros((2, 1, COLUMNS + 1)),
            "carry": np.array([[0.0, 1, 0, 0, 0]]),
            "loss_records": np.zeros((2, 1)),
            "weight_records": np.zeros((2, 1, COLUMNS + 1)),
            "gradient_records": np.zeros((2, 1, COLUMNS + 1)),
        },
    }[method]


METHODS = ["standardised", "evaluate", "score", "column_moments", "pack", "gram", "descend"]


def call(method, data=None, **changes):
    data = (data or dataset()).standardised(np.zeros(COLUMNS), np.ones(COLUMNS))
    return getattr(data, method)(*(good_arguments(method) | changes).values())


@pytest.mark.parametrize(
    "changes",
    [
        {"instruction_set": "mmx"},
        *(
            {"features": A}
            for A in (X[0], X[:0], X[:, :0], X[None], X.astype(int), X.astype(">f8"))
        ),
        {"features": np.ones((40, 6))[::2, ::2]},
        {"features": np.zeros(481, np.uint8)[1:].view(float).reshape(X.shape)},
        {"features": None},
        *(
            {name: table}
            for name in ("y", "weight", "offset")
            for table in (Y[:-1], Y.astype(int), np.zeros((ROWS, 0)), Y[:, None, None], Y[0, ...])
        ),
        *(
            {"features": arrays}
            for arrays in [
                (VALUES[:-1], INDICES, STARTS, COLUMNS),
                (VALUES, INDICES[:-1], STARTS, COLUMNS),
                (VALUES, INDICES + 1, STARTS, COLUMNS),
                (VALUES, INDICES - 1, STARTS, COLUMNS),
                (VALUES, INDICES.astype(np.int32), STARTS, COLUMNS),
                (VALUES, INDICES.astype(float), STARTS, COLUMNS),
                (VALUES[::-1], INDICES, STARTS, COLUMNS),
                (VALUES, INDICES, STARTS - 1, COLUMNS),
                (VALUES, INDICES, STARTS[:0], COLUMNS),
                (VALUES, INDICES, np.r_[0, 10**9, STARTS[2:]], COLUMNS),
                (VALUES, INDICES, STARTS, -1),
                (VALUES, INDICES, STARTS, 2**62),
            ]
        ),
    ],
)
def test_a_dataset_refuses_arrays_that_a_kernel_could_not_read(changes):
    with pytest.raises(REFUSALS):
        dataset(**changes)


@pytest.mark.parametrize("method", METHODS)
def test_every_array_of_the_wrong_shape_is_refused(method):
    call(method)
    for name, good in good_arguments(method).items():
        if isinstance(good, np.ndarray):
            longer = np.concatenate([good, good], axis=-1)
            for wrong in (good[:0], good[None], longer, good.astype(str)):
                with pytest.raises(REFUSALS):
                    call(method, **{name: wrong})


@pytest.mark.parametrize("method", METHODS[1:])
@pytest.mark.parametrize(
    "plan", [(0, 8, 1), (8, -8, 1), (7, 8, 1), (8, 8, 0), (8, 8, 10**9), (8, 8)]
)
def test_an_impossible_plan_is_refused(method, plan):
    with pytest.raises(REFUSALS):
        call(method, plan=plan)


@pytest.mark.parametrize(
    ("method", "changes"),
    [
        *((m, {"picks": np.full(5, row)}) for m in ("pack", "gram") for row in (-1, ROWS, 2**62)),
        ("evaluate", {"data": dataset(y=None)}),
        ("descend", {"data": dataset(y=None)}),
        ("evaluate", {"loss": ("cubed", 1, np.zeros((1, 2)))}),
        ("evaluate", {"loss": ("squared", 1, np.zeros((0, 2)))}),
        *(("evaluate", {"loss": ("softmax", n, np.zeros((1, 2)))}) for n in (-1, 0, 2)),
        ("descend", {"rule": "lbfgs"}),
        *(("descend", {"batch_size": size}) for size in (-1, 0, ROWS + 1)),
        *(("descend", {"steps": steps}) for steps in (-1, 0, 3, 2**63 - 1)),
        *(("descend", {"first_step": step}) for step in (-1, 2**63 - 1)),
        ("descend", {"data": dataset(np.asfortranarray(X)), "shuffle_seed": 1}),
        ("descend", {"weights": np.zeros((1, 4), np.float32)}),
        ("descend", {"weights": np.broadcast_to(np.zeros(4), (1, 4))}),
        ("descend", {"loss_records": np.zeros((2, 2))[:, :1]}),
    ],
)
def test_an_impossible_call_is_refused(method, changes):
    with pytest.raises(REFUSALS):
        call(method, **changes)


@pytest.mark.parametrize("label", [-1.0, 3.0, 1e300, np.nan])
def test_a_class_number_out_of_range_is_never_used_as_an_index(label):
    loss, data = ("softmax", 3, np.zeros((3, 2))), dataset(y=np.full(ROWS, label))
    gradient = call("evaluate", data, loss=loss, weights=np.zeros((3, 4)))[1]
    assert_allclose(gradient[:, -1], ROWS / 3)


def test_a_dataset_keeps_its_arrays_alive():
    data = dataset(np.ones((100_000, 3)), np.ones(100_000)).standardised(np.zeros(3), np.ones(3))
    gc.collect()
    assert data.evaluate(PLAN, LOSS, np.zeros((1, 4)))[0] == 100_000


@settings(max_examples=300)
@given(
    features=st.sampled_from([X, np.asfortranarray(X), (VALUES, INDICES, STARTS, COLUMNS)]),
    plan=st.tuples(*[st.sampled_from([8, 16, 72, 4096])] * 2, st.integers(1, 5)),
    batch_size=st.integers(1, ROWS),
    shuffle_seed=st.sampled_from([None, 2**64 - 1]),
    direct=st.booleans(),
    rule=st.sampled_from(["gd", "adam"]),
    first_step=st.sampled_from([0, 3, 2**59]),
    targets=st.integers(1, 3),
    model_columns=st.integers(1, 9),
)
def test_combinations_that_python_never_asks_for_run_or_are_refused(
    features, targets, model_columns, batch_size, first_step, **changes
):
    steps_an_epoch = -(-ROWS // batch_size)
    losses, table = np.full((2, model_columns), np.nan), np.ones((ROWS, targets))
    changes |= {
        "loss": ("squared", 1, np.zeros((model_columns, 2))),
        "rule_settings": np.tile([1.0, 0.9, 0.9, 1e-8], (model_columns, 1)),
        "batch_size": batch_size,
        "first_step": first_step,
        "steps": 2 * steps_an_epoch,
        "rates": np.array([0.01]),
        "weights": np.zeros((model_columns, COLUMNS + 1)),
        "moments": np.zeros((2, model_columns, COLUMNS + 1)),
        "carry": np.tile([0.0, 1, 0, 0, 0], (model_columns, 1)),
        "loss_records": losses,
        "weight_records": None,
        "gradient_records": None,
    }
    try:
        call("descend", dataset(features, table, offset=table / 2), **changes)
    except ValueError:
        assert np.isnan(losses).all()
    else:
        assert np.isfinite(losses).all()


def as_csr(cells, index_type):
    matrix = sparse.csr_array(cells)
    indices, starts = (array.astype(index_type) for array in (matrix.indices, matrix.indptr))
    return matrix.data.copy(), indices, starts, cells.shape[1]


#: Each array ends where its allocation does, so that AddressSanitizer sees a read past it.
LAYOUTS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "csr32": lambda cells: as_csr(cells, np.int32),
    "csr64": lambda cells: as_csr(cells, np.int64),
}
#: Rows, columns, model columns and a plan.
SHAPES = {
    "widths": [
        *((77, columns, k, (32, 40, 1)) for columns in [*range(1, 34), 70] for k in (1, 2, 7)),
        *((77, 301, k, (32, 40, 1)) for k in range(1, 10)),
    ],
    "threads": [(8009, 19, 3, (256, 512, 3))],
    "threads_sharing_columns": [(21, 2051, 2, (16, 24, 2))],
}


def assert_close(found, expected):
    assert_allclose(found, expected, rtol=0, atol=1e-13 * max(1.0, abs(expected).max()))


def check_passes(data, plan, rows, y, weights, rng):
    """`rows` are the cells as the kernels should read them, and then a one."""
    scores = rows @ weights.T
    assert_close(data.score(plan, weights, False), scores)
    losses, gradient = data.evaluate(plan, ("squared", 1, np.zeros((len(weights), 2))), weights)
    assert_close(losses, ((scores - y) ** 2).sum(axis=0))
    assert_close(gradient, 2 * (scores - y).T @ rows)

    picks, row_weights = rng.permutation(len(rows)), rng.random(len(rows))
    expected = np.sqrt(row_weights)[:, None] * rows[picks]
    packed = np.empty((len(rows), -(-rows.shape[1] // 8) * 8))
    data.pack(plan, picks, row_weights, packed)
    assert_close(packed[:, : rows.shape[1]], expected)
    if rows.shape[1] > 1000:
        return
    assert_close(data.gram(plan, picks, row_weights), expected.T @ expected)
    assert_close(data.gram(plan, None, None), rows.T @ rows)


@pytest.mark.parametrize("shapes", SHAPES.values(), ids=SHAPES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("instruction_set", _core.instruction_sets())
def test_each_build_of_a_pass_matches_plain_algebra(instruction_set, layout, dtype, shapes):
    rng = np.random.default_rng(0)
    for count, columns, model_columns, plan in shapes:
        cells = rng.normal(size=(count, columns)).astype(dtype)
        cells[rng.random(cells.shape) < 0.3] = 0.0
        y, weights = rng.normal(size=(count, 1)), rng.normal(size=(model_columns, columns + 1))
        raw = dataset(LAYOUTS[layout](cells), y, instruction_set=instruction_set)
        check_passes(raw, plan, np.c_[cells, np.ones(count)], y, weights, rng)

        shift, scale = rng.normal(size=columns), rng.uniform(0.5, 2, columns)
        is_stored = cells != 0.0 if layout.startswith("csr") else True
        read = (cells - shift) * scale * is_stored
        view, rows = raw.standardised(shift, scale), np.c_[read, np.ones(count)]
        check_passes(view, plan, rows, y, weights, rng)
        assert_close(view.score(plan, weights, True), rows**2 @ weights.T)
        row_weights = rng.random(count)
        assert_close(view.column_moments(plan, row_weights), row_weights @ [read, read**2])
