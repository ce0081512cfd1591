"""The passes and the update loop, at a given rate."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

import numba
import numpy as np
import pytest
from sklearn.linear_model import SGDClassifier, SGDRegressor

import gdfast
from datasets import problem
from gdfast._backends.threads import choose_threads
from harness import READ, Target, Work, is_installed, within

OURS = {"gdfast": "cpp", "gdfast, Numba": "numba", "gdfast, NumPy": "numpy"}


def numba_target(columns, order="C"):
    return Target(
        1 / (1.5 if 64 <= columns <= 128 and order == "C" else 2.5), "gdfast", "gdfast, Numba"
    )


@numba.njit(nogil=True)
def _fold(words):
    folded = np.uint32(0)
    for i in range(len(words)):
        folded ^= words[i]
    return folded


@lru_cache(maxsize=1)
def gradient_problem(rows, columns, dtype, order):
    X, y = problem("scaled", rows, columns)
    X, y = X.astype(dtype, order=order, copy=False), y.astype(dtype)
    coef = np.random.default_rng(2).standard_normal(columns).astype(dtype)
    blocks = [(X[i : i + 8192].astype(np.float64), y[i : i + 8192]) for i in range(0, rows, 8192)]
    return X, y, coef, sum(2 / rows * block.T @ (block @ coef - target) for block, target in blocks)


LARGE = [(1_000_000, 100), (10_000_000, 8), (50_000, 2_000)]
ODD = [(20_000_000, 3), (4_000_000, 17), (1_000_000, 77), (250_000, 301)]
IN_CACHE = [(2_000, 17), (10_000, 77)]
GRADIENTS = [
    *(
        (*shape, dtype, order)
        for shape in LARGE
        for dtype in ("float64", "float32")
        for order in "CF"
    ),
    *((*shape, "float64", order) for shape in ODD + IN_CACHE for order in "CF"),
]


@pytest.mark.parametrize("contender", [*OURS, "NumPy", "JAX", READ])
@pytest.mark.parametrize(("rows", "columns", "dtype", "order"), GRADIENTS)
def test_loss_and_gradient(timed, absent, rows, columns, dtype, order, contender):
    X, y, coef, expected = gradient_problem(rows, columns, dtype, order)
    targets = (
        Target(2, "NumPy"),
        Target(1, "JAX"),
        Target(0.8, READ),
        numba_target(columns, order),
    )
    name = f"{rows:,} × {columns:,}, {dtype}, {'row' if order == 'C' else 'column'}-major"
    is_large = (rows, columns) in LARGE
    section = (
        "Loss and gradient" if is_large else "Loss and gradient: odd widths, and data in cache"
    )
    work = Work(section, name, targets if is_large else ())
    check = within(1e-10 if dtype == "float64" or contender in OURS else 1e-3, expected)
    if contender in OURS:
        timed(
            work,
            contender,
            lambda: gdfast.loss_and_gradient(X, y, coef, backend=OURS[contender])[1],
            check,
        )
    elif contender == "NumPy":
        timed(work, contender, lambda: X.T @ (X @ coef - y) * (2 / rows), check)
    elif contender == READ:
        threads = choose_threads(None) if X.nbytes > 1 << 22 else 1
        shares = zip(
            *(np.array_split(a.ravel("K").view(np.uint32), threads) for a in (X, y)), strict=True
        )
        shares, words = list(shares), np.bitwise_xor.reduce
        folded = words(X.ravel("K").view(np.uint32)) ^ words(y.view(np.uint32))
        with ThreadPoolExecutor(threads) as pool:
            spread = pool.map if threads > 1 else map
            timed(
                work,
                contender,
                lambda: words(
                    list(spread(lambda share: _fold(share[0]) ^ _fold(share[1]), shares))
                ),
                lambda result: None if result == folded else "missed some bytes",
            )
    elif not is_installed("jax"):
        absent(work, contender)
    else:
        import jax

        jax.config.update("jax_enable_x64", True)
        on_device = [jax.numpy.asarray(array) for array in (coef, X, y)]
        jitted = jax.jit(jax.value_and_grad(lambda w, X, y: ((X @ w - y) ** 2).mean()))
        timed(work, contender, lambda: jax.block_until_ready(jitted(*on_device))[1], check)


def near_the_noise(X, y, ceiling):
    def check(weights):
        coef, intercept = weights
        loss = np.mean((X[:50_000] @ coef + intercept - y[:50_000]) ** 2)
        return None if loss <= ceiling else f"its loss is {loss:.3g}"

    return check


@pytest.mark.parametrize("contender", ["gdfast", "gdfast, Numba", "scikit-learn"])
@pytest.mark.parametrize("batch_size", [1, 32])
@pytest.mark.parametrize(("rows", "columns"), [(1_000_000, 100), (5_000_000, 8), (50_000, 2_000)])
def test_five_shuffled_epochs(timed, rows, columns, batch_size, contender):
    X, y = problem("scaled", rows, columns)
    targets = (Target(5 if columns <= 100 else 2.5), numba_target(columns))
    work = Work(
        "Five shuffled epochs", f"{rows:,} × {columns:,}, batch {batch_size}", targets, False
    )
    rate = 0.03 / columns

    def ours():
        options = {"epochs": 5, "batch_size": batch_size, "backend": OURS[contender]}
        model = gdfast.fit(X, y, learning_rate=rate * batch_size, **options)
        return model.coef, model.intercept

    def theirs():  # its squared loss has a factor of a half, and its batch is always 1
        options = {"penalty": None, "learning_rate": "constant", "max_iter": 5, "tol": None}
        model = SGDRegressor(eta0=2 * rate, **options).fit(X, y)
        return model.coef_, model.intercept_

    timed(work, contender, ours if contender in OURS else theirs, near_the_noise(X, y, 0.28))


def numpy_loop(X, y, rate, epochs):
    coef, intercept, losses = np.zeros(X.shape[1]), 0.0, []
    for _ in range(epochs):
        error = X @ coef + intercept - y
        losses.append(np.mean(error**2))
        coef -= rate * 2 / len(y) * (X.T @ error)
        intercept -= rate * 2 * error.mean()
    return np.append(coef, intercept)


def batch_descent(X, y, rate, epochs, backend):
    model = gdfast.fit(X, y, learning_rate=rate, epochs=epochs, backend=backend)
    return np.append(model.coef, model.intercept)


@pytest.mark.parametrize("contender", [*OURS, "NumPy loop"])
def test_six_students(timed, contender):
    hours, marks = np.arange(1.0, 7.0)[:, None], np.array([52.0, 55, 61, 64, 70, 74])
    work = Work(
        "Batch descent at a given rate",
        "the six students, 5,001 epochs",
        (Target(50), numba_target(1)),
    )
    check = within(1e-7, [4.514286, 46.866667])
    if contender in OURS:
        timed(
            work, contender, lambda: batch_descent(hours, marks, 0.02, 5001, OURS[contender]), check
        )
    else:
        timed(work, contender, lambda: numpy_loop(hours, marks, 0.02, 5001), check)


@pytest.mark.parametrize("contender", ["gdfast", "gdfast, Numba", "NumPy loop"])
def test_a_thousand_batch_epochs(timed, contender):
    X, y = problem("scaled", 1_000_000, 100)
    name = "1,000,000 × 100, 1,000 epochs (a saving in algorithm: the data is compressed once)"
    work, rate = Work("Batch descent at a given rate", name, (Target(100),), False), 0.001
    # The recurrence in closed form, from the eigenvectors of the Hessian.
    means = X.mean(axis=0)
    gram = np.block([[X.T @ X / len(y), means[:, None]], [means, 1.0]])
    values, vectors = np.linalg.eigh(gram)
    shares = (1 - (1 - 2 * rate * values) ** 1000) / values
    check = within(1e-9, vectors @ (shares * (np.append(y @ X / len(y), y.mean()) @ vectors)))
    if contender in OURS:
        timed(work, contender, lambda: batch_descent(X, y, rate, 1000, OURS[contender]), check)
    else:
        timed(work, contender, lambda: numpy_loop(X, y, rate, 1000), check)


@pytest.mark.parametrize("contender", ["gdfast", "gdfast, Numba", "JAX scan"])
@pytest.mark.parametrize("batch_size", [32, 256])
def test_an_adam_epoch(timed, absent, batch_size, contender):
    X, y = problem("scaled", 1_000_000, 100)
    work = Work("An Adam epoch", f"1,000,000 × 100, shuffled, batch {batch_size}", (Target(2),))

    def ours():
        options = {"epochs": 1, "batch_size": batch_size, "backend": OURS[contender]}
        model = gdfast.fit(X, y, optimizer="adam", learning_rate=1e-3, **options)
        return model.coef, model.intercept

    if contender in OURS:
        timed(work, contender, ours, near_the_noise(X, y, 0.28))
    elif is_installed("jax"):
        timed(work, contender, jax_adam_epoch(X, y, batch_size), near_the_noise(X, y, 0.28))
    else:
        absent(work, contender)


def jax_adam_epoch(X, y, batch_size):
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)

    @jax.jit
    def epoch(X, y, batches):
        def step(state, rows):
            w, m, v, t = state
            g = jax.grad(lambda w: ((X[rows] @ w[:-1] + w[-1] - y[rows]) ** 2).mean())(w)
            m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
            w -= 1e-3 * m / (1 - 0.9**t) / (jnp.sqrt(v / (1 - 0.999**t)) + 1e-8)
            return (w, m, v, t + 1), None

        zeros = jnp.zeros(X.shape[1] + 1)
        return jax.lax.scan(step, (zeros, zeros, zeros, 1.0), batches)[0][0]

    on_device = jnp.asarray(X), jnp.asarray(y)

    def run():  # NumPy's shuffle is several times faster than JAX's on a CPU
        order = np.random.default_rng(0).permutation(len(y))[: len(y) - len(y) % batch_size]
        weights = np.asarray(epoch(*on_device, order.reshape(-1, batch_size)))
        return weights[:-1], weights[-1]

    return run


@pytest.mark.parametrize("contender", ["gdfast", "gdfast, Numba", "scikit-learn"])
def test_five_sparse_epochs(timed, contender):
    X, y = problem("words", 500_000, 100_000, "binary")
    name = "sparse 500,000 × 100,000, logistic, l2 = 1e-6, batch 1"
    work = Work("Five shuffled epochs", name, (Target(4),), False)

    def ours():
        options = {"epochs": 5, "batch_size": 1, "backend": OURS[contender]}
        model = gdfast.fit(X, y, loss="logistic", l2=1e-6, learning_rate=0.05, **options)
        return model.coef, model.intercept

    def theirs():
        options = {"learning_rate": "constant", "eta0": 0.05, "max_iter": 5, "tol": None}
        model = SGDClassifier("log_loss", alpha=2e-6, **options).fit(X, y)
        return model.coef_[0], model.intercept_

    def check(weights):
        z = X @ weights[0] + weights[1]
        loss = np.mean(np.logaddexp(0, z) - y * z)
        return None if loss < 0.535 else f"its loss is {loss:.3g}"

    timed(work, contender, ours if contender in OURS else theirs, check)


def run_python(code):
    """With bytecode cached, as it is for an installed wheel."""
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}
    return float(subprocess.check_output([sys.executable, "-c", code], env=environment))


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize(
    "options",
    [
        "",
        "learning_rate=0.01, epochs=5",
        "learning_rate=0.01, epochs=1000",
        "learning_rate=1e-4, epochs=2, batch_size=1",
        "loss='cross_entropy'",
    ],
)
def test_extra_peak_memory(measured, options):
    share = run_python(f"""
import re, numpy as np, scipy.linalg, gdfast
def peak(): return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
rng = np.random.default_rng(0)
X = rng.random((1_000_000, 100))
y = np.rint(0.5 * (X[:, 0] + rng.random(len(X))))
gdfast.fit(X[:1000], y[:1000], {options})
open("/proc/self/clear_refs", "w").write("5")
before = peak()
gdfast.fit(X, y, {options})
print((peak() - before) / X.nbytes)""")
    name = f"extra peak memory of `fit(X, y{', ' * bool(options)}{options})`, 1,000,000 × 100"
    measured("Memory and start-up", name, f"{share:.1%} of X", "under 5%", share < 0.05)


def test_import_time(measured):
    code = (
        "import numpy, time; t = time.perf_counter(); import gdfast; print(time.perf_counter() - t)"
    )
    extra = min(run_python(code) for _ in range(7))
    measured(
        "Memory and start-up",
        "`import gdfast` after `import numpy`",
        f"{1e3 * extra:.0f} ms",
        "at most 50 ms",
        extra <= 0.05,
    )
