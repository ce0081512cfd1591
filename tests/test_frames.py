import enum
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import gdfast
from gdfast._inputs.arrays import as_matrix

_rng = np.random.default_rng(3)
COLUMNS = {
    "age": _rng.integers(20, 70, 30),
    "income": _rng.normal(size=30).round(2),
    "owner": _rng.random(30) < 0.5,
}
X = np.column_stack(list(COLUMNS.values()))
Y = X @ [0.1, 2.0, -3.0] + _rng.normal(size=30)
BEST = np.linalg.lstsq(np.column_stack([X, np.ones(30)]), Y)[0]

FRAMES = {
    "pandas": pd.DataFrame,
    "nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "arrow": lambda columns: pd.DataFrame(columns).convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda columns: pd.DataFrame(columns).astype(object),
    "polars": pl.DataFrame,
}
every_frame = pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
both_libraries = pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])


@pytest.mark.parametrize("table", [pa.table, pa.record_batch])
def test_arrow_columns_are_matched_by_name(table):
    backwards = table({"note": ["text"] * 30, **dict(reversed(COLUMNS.items()))})
    for trained_on in (table(COLUMNS), pd.DataFrame(COLUMNS)):
        model = gdfast.fit(trained_on, Y)
        assert_allclose(model.predict(backwards), X @ BEST[:-1] + BEST[-1])
    with pytest.raises(ValueError, match=r"lacks columns.*'age'"):
        model.predict(backwards.drop_columns("age"))


def test_rows_taken_from_a_frame_are_matched_by_name():
    frame = pd.DataFrame(COLUMNS)
    rows = [frame.iloc[row, ::-1] for row in range(2)]
    assert_allclose(gdfast.fit(frame, Y).predict(rows), X[:2] @ BEST[:-1] + BEST[-1])


@every_frame
def test_a_frame_gives_the_fit_of_its_numbers_and_keeps_its_names(frame):
    model = gdfast.fit(frame(COLUMNS), frame({"y": Y})["y"])
    assert_allclose([*model.coef, model.intercept], BEST)
    assert model.feature_names == tuple(COLUMNS)
    assert repr(model).splitlines()[3].split() == ["income", f"{BEST[1]:.6g}"]


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame(COLUMNS).astype(pd.SparseDtype(float, 0.0)),
        pd.DataFrame({**COLUMNS, "income": [Decimal(str(value)) for value in X[:, 1]]}),
        pl.DataFrame({**COLUMNS, "income": [Decimal(f"{value:.2f}") for value in X[:, 1]]}),
    ],
)
def test_sparse_and_decimal_columns_are_numbers(frame):
    assert_allclose(gdfast.fit(frame, Y).coef, BEST[:-1])


@every_frame
@given(order=st.permutations([*COLUMNS, "note"]))
def test_predict_matches_columns_by_name_and_ignores_others(frame, order):
    model = gdfast.fit(pd.DataFrame(COLUMNS), Y)
    shown = frame({name: COLUMNS.get(name, ["text"] * 30) for name in order})
    assert_allclose(model.predict(shown), X @ BEST[:-1] + BEST[-1])


@every_frame
def test_missing_columns_are_named(frame):
    model = gdfast.fit(frame(COLUMNS), Y)
    with pytest.raises(ValueError, match=r"lacks .*\['age', 'owner'\]"):
        model.predict(frame({"Age": X[:, 0], "income": X[:, 1], "own": X[:, 2]}))


def test_numbered_columns_are_matched_too():
    frame = pd.DataFrame(X)
    for trained in (frame, frame[[2, 0, 1]]):
        model = gdfast.fit(trained, Y)
        for shown in (frame, frame[[1, 2, 0]]):
            assert_allclose(model.predict(shown), X @ BEST[:-1] + BEST[-1])


@pytest.mark.parametrize("unnamed", [X, pd.DataFrame(X)])
def test_columns_with_no_names_go_by_position(unnamed):
    assert_allclose(
        gdfast.fit(pd.DataFrame(COLUMNS), Y).predict(unnamed),
        gdfast.fit(X, Y).predict(pd.DataFrame(COLUMNS)),
    )


@every_frame
@pytest.mark.parametrize("name", COLUMNS)
def test_a_missing_cell_is_named(frame, name):
    cells = COLUMNS[name].tolist()
    cells[4] = None
    holed, where = (
        frame({**COLUMNS, name: cells}),
        rf"missing value.* row 4, column \d \('{name}'\)",
    )
    with pytest.raises(ValueError, match=where):
        gdfast.fit(holed, Y)
    with pytest.raises(ValueError, match=where):
        gdfast.fit(frame(COLUMNS), Y).predict(holed)


@every_frame
@pytest.mark.parametrize(
    ("cells", "remedy"),
    [(["1.5"] * 30, "get_dummies"), (np.arange(30).astype("M8[ms]"), "timedelta64")],
)
def test_text_and_date_columns_are_refused_with_a_remedy(frame, cells, remedy):
    with pytest.raises(TypeError, match=rf"column 3 \('extra'\).*{remedy}"):
        gdfast.fit(frame({**COLUMNS, "extra": cells}), Y)


def test_category_codes_are_not_taken_for_quantities():
    with pytest.raises(TypeError, match="categories"):
        gdfast.fit(pd.DataFrame(COLUMNS).astype({"age": "category"}), Y)


@every_frame
def test_boolean_targets_are_not_regressed_by_accident(frame):
    with pytest.raises(TypeError, match="cross_entropy"):
        gdfast.fit(X[:, :2], frame(COLUMNS)["owner"])


@every_frame
@pytest.mark.parametrize("labels", [("no", "yes"), (-2, 7), (False, True)], ids=str)
def test_labels_come_back_as_they_were_given(frame, labels):
    y = [labels[int(owner)] for owner in COLUMNS["owner"]]
    model = gdfast.fit(X, frame({"y": y})["y"], loss="logistic", l2=1e-3)
    assert repr(model.predict(X).tolist()) == repr(y)
    with pytest.raises(ValueError, match=r"missing .* row 29"):
        gdfast.fit(X, frame({"y": [*y[:-1], None]})["y"], loss="logistic")


Size = enum.IntEnum("Size", ["SMALL", "LARGE"])


@pytest.mark.parametrize("labels", [((1, "a"), (2, "b")), tuple(Size), (-1, 2**63 + 1)], ids=str)
def test_unusual_labels_are_not_altered(labels):
    y = pd.Series([labels[int(owner)] for owner in COLUMNS["owner"]], dtype=object)
    assert repr(gdfast.fit(X, y, loss="logistic", l2=1e-3).predict(X).tolist()) == repr(list(y))


def test_rows_that_pandas_would_pair_otherwise_are_refused():
    frame, y = pd.DataFrame(COLUMNS), pd.Series(Y)
    with pytest.raises(ValueError, match="X and y have different pandas indexes"):
        gdfast.fit(frame, y.sort_values())
    with pytest.raises(ValueError, match="X and sample_weight have different"):
        gdfast.fit(frame, y).update(frame, y, sample_weight=abs(y).sort_values())


def test_repeated_names_are_refused():
    with pytest.raises(ValueError, match="more than one column named 'a'"):
        gdfast.fit(pd.DataFrame(X, columns=list("aba")), Y)


@both_libraries
def test_an_empty_frame_is_refused(library):
    with pytest.raises(ValueError, match="X has no"):
        gdfast.fit(library.DataFrame(), Y)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_one_block_of_floats_is_not_copied(dtype):
    block = np.asfortranarray(X, dtype)
    for frame in (pd.DataFrame(block, columns=list(COLUMNS), copy=False), pl.from_numpy(block)):
        assert np.shares_memory(as_matrix(frame), block)


@both_libraries
def test_each_class_has_a_named_column_of_coefficients(library):
    labels = np.array(["low", "mid", "top"])[np.digitize(Y, [2, 4])]
    model = gdfast.fit(library.DataFrame(COLUMNS), labels, loss="softmax", l2=0.1)
    heads, age = (line.split() for line in repr(model).splitlines()[2:4])
    assert_array_equal(heads, model.classes)
    assert age == ["age", *(f"{value:.6g}" for value in model.coef[:, 0])]


def test_a_wide_frame_shows_its_first_names():
    frame = pd.DataFrame(_rng.normal(size=(30, 25))).add_prefix("x")
    assert "... 5 more" in repr(gdfast.fit(frame, Y))


@both_libraries
def test_reordered_targets_are_matched_by_name(library, tmp_path):
    targets = {"u": Y, "v": 100 - Y**2}
    y, swapped = library.DataFrame(targets), library.DataFrame(targets)[["v", "u"]]
    fitted = gdfast.fit(X, y)
    fitted.save(tmp_path / "model.npz")
    for model in fitted, gdfast.load(tmp_path / "model.npz"):
        assert model.evaluate(X, swapped) == pytest.approx(model.final_loss)
        assert_allclose(model.update(X, swapped).coef, model.update(X, y).coef)
        assert_allclose(model.resume(X, swapped).coef, model.coef)
    validated = gdfast.fit(X, y, validation=(X, swapped))
    assert validated.history.validation_loss[-1] == pytest.approx(fitted.final_loss)
    assert_allclose(gdfast.fit(lambda: [(X[:9], y[:9]), (X[9:], swapped[9:])]).coef, fitted.coef)


def test_targets_of_other_names_count_by_position():
    model = gdfast.fit(X, pd.DataFrame({"u": Y, "v": -Y}))
    assert model.evaluate(X, pd.DataFrame({"v": Y, "w": -Y})) == pytest.approx(model.final_loss)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("table.csv", "must be an array, a list or a data frame, not a str"),
        (COLUMNS, "not a dict"),
        ((row for row in X), "not a generator"),
        (pl.LazyFrame(COLUMNS), r"pass X.collect\(\)"),
    ],
)
def test_what_is_no_table_is_named(given, message):
    with pytest.raises(TypeError, match=message):
        gdfast.fit(X, Y).predict(given)
