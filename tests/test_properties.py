"""Drawn problems: backends agree with the textbook, and the optimum has its symmetries."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import gdfast
import textbook
from loss_table import LOSSES, SQUARED
from samples import FIRST_ORDER, NARROW, STORAGES, WIDE, assert_same_run, draw

AROUND_BLOCKS = [size + step for size in (8, 16, 32, 64, 128, 256, 2048) for step in (-1, 0, 1)]
loss_rows = st.sampled_from(list(LOSSES)).map(LOSSES.get)
seeds = st.integers(0, 2**32)


@st.composite
def problems(choose, backend, rows=(3, 4, 5, *AROUND_BLOCKS)):
    """X as stored, X as plain float64, y, the loss's row, and objective options."""
    narrow = [NARROW] if backend == "numba" else list(range(1, 17))
    columns = choose(st.sampled_from([*narrow, 17, 23, 24, 25, 31, 32, 33, 64, 77, 129, 301]))
    row, count, seed = choose(loss_rows), choose(st.sampled_from(rows)), choose(seeds)
    X, y = draw(row, count, columns, seed=seed, density=choose(st.sampled_from([1.0, 0.3])))
    X = (X / np.sqrt(columns)).astype(choose(st.sampled_from([np.float64, np.float32])))
    rng = np.random.default_rng(seed + 1)
    if not row.loss.is_classifier and choose(st.booleans()):
        y = np.column_stack([rng.permutation(y) for _ in range(choose(st.integers(1, 9)))])
    options = {
        "l2": choose(st.sampled_from([0.0, 0.1])),
        "l1": choose(st.sampled_from([0.0, 0.01])),
    }
    if choose(st.booleans()):
        options["sample_weight"] = rng.uniform(0.1, 2, 2 * count)[::2]
    if choose(st.booleans()):
        outputs = (row.classes,) if row.classes else y.shape[1:]
        options["offset"] = rng.normal(0, 0.3, (*outputs, count)).astype(X.dtype).T
    return STORAGES[choose(st.sampled_from(list(STORAGES)))](X), X.astype(float), y, row, options


@settings(max_examples=150)
@given(data=st.data())
def test_any_problem_has_the_textbooks_loss_and_gradient(backend, data):
    stored, X, y, row, options = data.draw(problems(backend))
    options["l1"] = 0.0
    outputs = (row.classes,) if row.classes else y.shape[1:]
    rng = np.random.default_rng(0)
    start = rng.normal(size=(*outputs, X.shape[1])), rng.normal(size=outputs)
    expected = textbook.train(X, y, row, init=start, learning_rate=0.0, epochs=1, **options).history
    loss, by_coef, by_intercept = gdfast.loss_and_gradient(
        stored, y, *start, loss=row.loss, backend=backend, **options
    )
    assert loss == pytest.approx(expected.loss[0], rel=1e-12)
    assert_allclose(by_coef, expected.gradient[0, ..., :-1], atol=1e-12)
    assert_allclose(by_intercept, expected.gradient[0, ..., -1], atol=1e-12)


@settings(max_examples=100)
@given(data=st.data())
def test_any_run_follows_the_textbook(backend, data):
    stored, X, y, row, options = data.draw(problems(backend, rows=AROUND_BLOCKS[:-3]))
    rng = np.random.default_rng(0)
    outputs = (row.classes,) if row.classes else y.shape[1:]
    optimizer = data.draw(st.sampled_from(FIRST_ORDER))
    # An adaptive rule with a tiny epsilon makes a full step of a gradient that is only rounding.
    rule, theirs = {
        "adagrad": (gdfast.optimizers.AdaGrad(epsilon=1e-3), textbook.adagrad(1e-3)),
        "rmsprop": (gdfast.optimizers.RMSProp(epsilon=1e-3), textbook.rmsprop(epsilon=1e-3)),
        "adam": (gdfast.optimizers.Adam(epsilon=1e-3), textbook.adam(epsilon=1e-3)),
    }.get(optimizer, (optimizer, optimizer))
    options |= {
        "learning_rate": 0.005,
        "epochs": 2,
        "batch_size": data.draw(st.sampled_from([None, 1, 2, 7, 8, 33, 100])),
        "shuffle": data.draw(st.booleans()),
        "seed": data.draw(seeds),
        "init": (rng.normal(size=(*outputs, X.shape[1])), np.zeros(outputs)),
        "fit_intercept": data.draw(st.booleans()),
    }
    model = gdfast.fit(stored, y, loss=row.loss, optimizer=rule, backend=backend, **options)
    assert_same_run(model, textbook.train(X, y, row, optimizer=theirs, **options))
    scores = X @ model.coef.T + model.intercept + options.get("offset", 0.0)
    found = model.decision_function(stored, offset=options.get("offset"))
    assert_allclose(found, scores, atol=1e-12)


@settings(max_examples=40)
@given(data=st.data())
def test_any_storage_reaches_the_same_optimum(backend, data):
    stored, X, y, row, options = data.draw(problems(backend, rows=AROUND_BLOCKS[:12]))
    options |= {"l2": 0.01, "loss": row.loss}
    expected = gdfast.fit(X, y, backend="numpy", **options).final_loss
    tol = max(row.tol, 1e-6 if options["l1"] else 0.0)
    found = gdfast.fit(stored, y, backend=backend, **options).final_loss
    assert found == pytest.approx(expected, rel=tol)


DTYPES = ["?", "i1", "u1", "i2", "i4", "u8", "f2", "f4", "f8", ">f4", ">f8", "g", "O"]


@st.composite
def views(choose, values, dtypes=DTYPES):
    """The values in a drawn dtype, at drawn strides inside a larger array of other numbers."""
    steps = [choose(st.sampled_from([1, 1, 2, 3, -1, -2])) for _ in values.shape]
    margin = choose(st.integers(0, 3))
    shape = [size * abs(step) + margin for size, step in zip(values.shape, steps, strict=True)]
    larger = np.full(shape, 99, choose(st.sampled_from(dtypes)), choose(st.sampled_from("CF")))
    view = larger[tuple(slice(margin, None) for _ in steps)]
    view = view[tuple(slice(None, None, step) for step in steps)]
    view[...] = values
    return view


@settings(max_examples=80)
@given(data=st.data(), row=loss_rows, seed=seeds, optimizer=st.sampled_from(["gd", "nesterov"]))
def test_any_dtype_and_strides_give_the_same_steps(backend, data, row, seed, optimizer):
    columns = data.draw(st.sampled_from([NARROW, WIDE]))
    X, y = draw(row, data.draw(st.integers(20, 70)), columns, seed=seed)
    # A quantity of 0 would start on a kink, where any subgradient is right.
    y = np.rint(abs(y)).astype(int) + (not row.loss.is_classifier)
    X, stored_y = data.draw(views(np.rint(abs(X)))), data.draw(views(y, DTYPES[1:]))
    options = {
        "optimizer": optimizer,
        "learning_rate": 0.001,
        "epochs": 2,
        "batch_size": data.draw(st.sampled_from([None, 1, 8])),
    }
    weight = data.draw(views(1 + np.arange(len(y)) % 3))
    model = gdfast.fit(X, stored_y, loss=row.loss, sample_weight=weight, backend=backend, **options)
    X, weight = X.astype(float), weight.astype(float)
    assert_same_run(model, textbook.train(X, y, row, sample_weight=weight, **options))


@pytest.mark.parametrize("backend", ["cpp", "numba"])
@given(data=st.data(), optimizer=st.sampled_from(FIRST_ORDER), size=st.sampled_from([None, 8]))
def test_a_self_tuned_optimizer_takes_the_reference_backends_steps(backend, data, optimizer, size):
    stored, _, y, row, options = data.draw(problems(backend, rows=AROUND_BLOCKS[6:12]))
    options |= {"loss": row.loss, "optimizer": optimizer, "batch_size": size, "epochs": 3}
    model, reference = (
        gdfast.fit(stored, y, **options | {"l2": 0.01, "backend": name})
        for name in (backend, "numpy")
    )
    assert_same_run(model, reference)


def assert_same_optimum(row, model, X, other, other_X):
    """A gap of tol in the objective allows about its square root in the scores."""
    assert other.final_loss == pytest.approx(model.final_loss, rel=row.tol)
    if not row.loss.is_kinked:
        difference = other.decision_function(other_X) - model.decision_function(X)
        assert np.sqrt(np.mean(difference**2)) < (1e-7 if row is SQUARED else 1e-3)


@settings(max_examples=60)
@given(
    row=loss_rows,
    seed=seeds,
    powers=st.lists(st.integers(-30, 30), min_size=NARROW, max_size=NARROW),
    shifts=st.lists(st.floats(-1e6, 1e6), min_size=NARROW, max_size=NARROW),
)
def test_units_and_offsets_of_columns_do_not_matter(row, seed, powers, shifts):
    X, y = draw(row, 200, seed=seed)
    moved = (X + shifts) * 10.0 ** np.array(powers)
    plain, other = (gdfast.fit(table, y, loss=row.loss) for table in (X, moved))
    assert_same_optimum(row, plain, X, other, moved)


@given(
    name=st.sampled_from(["squared", "absolute", "quantile", "huber"]), power=st.integers(-60, 60)
)
def test_the_units_of_y_do_not_matter(name, power):
    X, y = draw(rows=200)
    plain, scaled = (gdfast.fit(X, y * unit, loss=name) for unit in (1.0, 10.0**power))
    assert_allclose(scaled.coef / 10.0**power, plain.coef, atol=1e-3)


@settings(max_examples=40)
@given(row=loss_rows, seed=seeds)
def test_the_order_of_rows_does_not_matter(row, seed):
    X, y = draw(row, 300, WIDE, seed=seed)
    order = np.random.default_rng(seed).permutation(len(y))
    plain, other = gdfast.fit(X, y, loss=row.loss), gdfast.fit(X[order], y[order], loss=row.loss)
    assert_same_optimum(row, plain, X, other, X)


@settings(max_examples=40)
@given(row=loss_rows, seed=seeds, l2=st.sampled_from([0.0, 0.1]))
def test_weights_are_repeated_rows(row, seed, l2):
    X, y = draw(row, 200, seed=seed)
    repeats = np.random.default_rng(seed).integers(0, 5, len(y))
    weighted = gdfast.fit(X, y, loss=row.loss, l2=l2, sample_weight=repeats)
    repeated = gdfast.fit(X.repeat(repeats, axis=0), y.repeat(repeats), loss=row.loss, l2=l2)
    assert_same_optimum(row, weighted, X, repeated, X)


@given(seed=seeds)
def test_hubers_own_delta_treats_weights_as_repeated_rows(seed):
    X, y = draw(rows=300, seed=seed)
    repeats = np.where(abs(y) > 1.5, 8, np.arange(len(y)) % 2)
    weighted = gdfast.fit(X, y, loss="huber", sample_weight=repeats)
    repeated = gdfast.fit(X.repeat(repeats, axis=0), y.repeat(repeats), loss="huber")
    assert weighted.loss.delta == pytest.approx(repeated.loss.delta, rel=0.1)
