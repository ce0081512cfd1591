"""Bad data and mistyped options get an error that names the cause and the remedy."""

import datetime

import numpy as np
import pytest

import gdfast
from gdfast import Stop, losses, optimizers, schedules
from loss_table import LOSSES, every_loss
from samples import WIDE, X_A, Y_A, draw, every_layout

MODES = {
    "default": {},
    "batch": {"learning_rate": 0.01, "epochs": 2},
    "single_rows": {"learning_rate": 0.01, "epochs": 2, "batch_size": 1},
    "adam": {"learning_rate": 0.01, "epochs": 2, "batch_size": 8, "optimizer": "adam", "l1": 0.1},
    "returning": {"learning_rate": 0.01, "on_divergence": "return"},
    "self_tuned": {"batch_size": 8},
}
not_finite = pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])


@every_layout
@not_finite
def test_the_first_bad_cell_of_x_is_named_by_every_call(backend, store, bad):
    X, y = draw(columns=WIDE)
    model = gdfast.fit(X, y, backend=backend)
    X[37, 11] = X[41, 2] = bad
    calls = [
        *(
            lambda X, mode=mode: gdfast.fit(X, y, backend=backend, **mode)
            for mode in MODES.values()
        ),
        lambda X: gdfast.fit(X, y, sample_weight=np.arange(50) < 30, backend=backend),
        lambda X: gdfast.loss_and_gradient(X, y, np.zeros(WIDE), backend=backend),
        lambda X: gdfast.max_learning_rate(X, backend=backend),
        lambda X: model.evaluate(X, y),
        model.predict,
    ]
    for call in calls:
        with pytest.raises(ValueError, match=r"^X has .* row 37, column 11\b"):
            call(store(X))


@every_loss
@not_finite
def test_no_loss_hides_a_bad_cell(backend, row, bad):
    X, y = draw(row)
    start = tuple(np.ones(shape) for shape in row.shapes(3))
    for name in ("X", "y"):
        data = {"X": X.copy(), "y": y.astype(float)}
        data[name][37] = bad
        for mode in MODES.values():
            with pytest.raises(ValueError, match=rf"^{name} has .* row 37\b"):
                gdfast.fit(**data, loss=row.loss, init=start, backend=backend, **mode)


@pytest.mark.parametrize("name", ["X", "y"])
@pytest.mark.parametrize("loss", ["squared", "huber"])
@pytest.mark.parametrize("run", [{}, {"learning_rate": 0.01, "epochs": 500}], ids=str)
def test_sampling_and_compression_hide_no_bad_cell(name, loss, run):
    data = dict(zip("Xy", draw(rows=60_000), strict=True))
    data[name][59_998] = np.nan
    with pytest.raises(ValueError, match=rf"^{name} has .* row 59,?998\b"):
        gdfast.fit(**data, loss=loss, **run)


DAYS = np.arange(4).astype("datetime64[D]")
BAD_DATA = [
    ({"sample_weight": [1, np.nan, 1, 1]}, "sample_weight.*row 1"),
    ({"sample_weight": [1, 1, -1, 1]}, "sample_weight.*row 2.*negative"),
    ({"sample_weight": [0, 0, 0, 0]}, "sample_weight is zero"),
    ({"sample_weight": [1, 1, 1]}, r"sample_weight.*4 rows.*\(3,\)"),
    ({"sample_weight": np.ones((4, 2))}, r"sample_weight.*\(4, 2\)"),
    ({"y": [1, np.nan, 2, 6], "sample_weight": [1, 0, 1, 1]}, "y has.*row 1"),
    ({"offset": [0, 0, 0, np.inf]}, "offset.*row 3"),
    ({"offset": [0, 0]}, "offset.*4 rows"),
    ({"offset": np.zeros((4, 2))}, "offset has 2 columns"),
    ({"X": np.ma.masked_equal(X_A[:, None], 2)}, "X has a masked cell at row 2, column 0"),
    ({"y": np.ma.masked_equal(Y_A, 3)}, "y has a masked cell at row 1"),
    ({"X": [[0], [None], [2], [3]]}, "X has a missing value.*row 1, column 0"),
    ({"X": [[0, 1], [1, 1], [2, "red"], [3, 1]]}, "X holds text.*row 2, column 1.*get_dummies"),
    ({"X": ["0", "1", "2", "3"]}, "X holds text"),
    ({"X": X_A + 1j}, "X holds complex.*real and imaginary"),
    ({"X": DAYS}, "X holds dates.*timedelta64"),
    ({"X": [datetime.date(2020, 1, day) for day in (1, 2, 3, 4)]}, "X holds dates"),
    ({"X": [[0, 1], [1], [2], [3]]}, "X must have rows of equal length"),
    ({"X": np.zeros((4, 1, 1))}, r"X must be rows × features.*\(4, 1, 1\)"),
    ({"X": 3.0}, "X must be rows × features"),
    ({"X": np.zeros((0, 2)), "y": []}, "X has no rows"),
    ({"X": np.zeros((4, 0))}, "X has no columns"),
    ({"X": None}, "X is None"),
    ({"X": X_A * 1e200}, "column 0 of X.*multiply it"),
    ({"y": Y_A * 1e200}, "y.*rescale"),
    ({"y": None}, "y is None"),
    ({"y": Y_A[:3]}, r"y must have.*4 rows.*\(3,\)"),
    ({"y": Y_A[None]}, r"y must have.*\(1, 4\)"),
    ({"y": np.zeros((4, 0))}, r"y must have.*\(4, 0\)"),
    ({"y": [True, False, True, True]}, "cross_entropy"),
    ({"y": ["a", "b", "a", "b"]}, "cross_entropy"),
    ({"y": [1, -3, 2, 6], "loss": "poisson"}, "y has.*-3.*row 1"),
    ({"y": [1, 1, 1, 1], "loss": "logistic"}, "one class"),
    ({"y": ["a", None, "b", "a"], "loss": "logistic"}, "missing label at row 1"),
    ({"y": ["a", 1, "b", "a"], "loss": "softmax"}, "mixes labels"),
    ({"y": np.eye(4), "loss": "softmax"}, "argmax"),
    ({"loss": losses.Huber((1.0, 2.0))}, "2 deltas"),
]
BAD_OPTIONS = [
    *(
        ({"learning_rate": rate}, "learning_rate")
        for rate in (0, -0.1, np.nan, np.inf, "auto", True)
    ),
    ({"learning_rate": lambda t: 0.1 - 0.03 * t, "epochs": 9}, "learning_rate gave.*update 4"),
    ({"learning_rate": lambda t: 0.1 if t < 3 else 0.01, "epochs": 9}, "np.where"),
    *(({name: value}, name) for name in ("l1", "l2") for value in (-1, np.nan, np.inf, None)),
    *(({name: n}, name) for name in ("epochs", "batch_size", "threads") for n in (0, -1, 2.5, "3")),
    ({"threads": 10**6}, "threads.*4,096"),
    ({"seed": -1}, "seed"),
    ({"seed": 2**64}, "seed"),
    ({"shuffle": "no"}, "shuffle"),
    ({"fit_intercept": "False"}, "fit_intercept"),
    ({"stop": 1e-3}, r"Stop\(tol="),
    ({"init": "ones"}, "'zeros', 'random'"),
    ({"init": ([1, 2], 0)}, r"init.*shape \(1,\)"),
    ({"init": ([np.nan], 0)}, "init.*NaN"),
    ({"optimizer": "adma"}, "'momentum'.*Did you mean 'adam'"),
    ({"loss": "hubert"}, "'squared'.*Did you mean 'huber'"),
    ({"loss": lambda z, y: z - y}, "loss must be one of"),
    ({"backend": "cuda"}, "'cpp', 'numba', 'numpy'"),
    ({"on_divergence": "ignore"}, "'raise', 'return'"),
    ({"lr": 0.1}, "Use learning_rate="),
    ({"max_iter": 10}, "Use epochs="),
    ({"alpha": 0.1}, "Use l2="),
    ({"epoch": 10}, "Did you mean 'epochs'"),
    ({"optimizer": "lbfgs", "learning_rate": 0.1}, "ignore learning_rate"),
    ({"optimizer": "lbfgs", "batch_size": 2}, "ignore batch_size"),
    ({"init": ([1.0], 2.0), "fit_intercept": False}, "fit_intercept"),
]


@pytest.mark.parametrize(("arguments", "message"), BAD_DATA + BAD_OPTIONS)
def test_a_bad_argument_is_explained(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        gdfast.fit(**{"X": X_A, "y": Y_A} | arguments)


@pytest.mark.parametrize(
    ("kind", "name", "value", "others"),
    [
        (losses.Huber, "delta", 0.0, {}),
        (losses.Quantile, "q", 1.0, {}),
        (optimizers.Momentum, "momentum", 1.0, {}),
        (optimizers.Adam, "beta2", -0.1, {}),
        (optimizers.RMSProp, "epsilon", 0.0, {}),
        (optimizers.LBFGS, "memory", 0, {}),
        (schedules.StepDecay, "every", 0, {"rate": 0.1, "factor": 0.5}),
        (schedules.ExponentialDecay, "factor", 2.0, {"rate": 0.1}),
        (schedules.InverseTimeDecay, "decay", -1.0, {"rate": 0.1}),
        (schedules.CosineDecay, "steps", 0, {"rate": 0.1}),
        (schedules.WarmUp, "rate", 0.0, {"steps": 5}),
        (Stop, "tol", 0.0, {}),
        (Stop, "seconds", np.nan, {}),
    ],
)
def test_a_setting_out_of_range_is_named(kind, name, value, others):
    with pytest.raises(ValueError, match=f"^{name} must"):
        kind(**{name: value}, **others)


def test_scikit_learns_attribute_points_to_ours():
    with pytest.raises(AttributeError, match="calls it 'coef'"):
        _ = gdfast.fit(X_A, Y_A).coef_


def test_an_attempt_to_change_the_coefficients_leaves_them_as_they_were():
    model = gdfast.fit([0, 1, 2, 3], [1, 3, 2, 6])
    with pytest.raises(ValueError, match="read-only"):
        model.coef *= 2
    assert model.coef == pytest.approx([1.4])


def test_one_row_given_flat_is_not_broadcast():
    with pytest.raises(ValueError, match=r"has 3.*pass \[row\]"):
        gdfast.fit(*draw()).predict([1.0, 2.0, 3.0])


def test_coefficients_of_the_wrong_shape_are_refused():
    with pytest.raises(ValueError, match=r"coef must have the shape \(3, 3\)"):
        gdfast.loss_and_gradient(*draw(LOSSES["softmax"]), np.zeros((3, 2)), loss="softmax")


def test_a_million_distinct_labels_are_refused_with_the_limit():
    with pytest.raises(ValueError, match=r"1,000,000 distinct labels.*limit is 10,000"):
        gdfast.fit(np.zeros(10**6), np.arange(10**6), loss="softmax")


def test_an_absurd_number_of_weights_is_refused_with_the_limit():
    from scipy import sparse

    with pytest.raises(ValueError, match="limit of 268,435,456 weights"):
        gdfast.fit(sparse.csr_array((4, 2**40)), Y_A)
