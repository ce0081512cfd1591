"""gdfast as a guest in someone's process: signals, forks, threads and global state."""

import gc
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import gdfast
from fresh_python import run_code
from gdfast import _backends
from loss_table import LOSSES
from samples import WIDE, X_A, Y_A, assert_same_run, draw, line

ENDLESS = {
    "batch": {"learning_rate": 1e-6, "epochs": 10**9},
    "single_rows": {"learning_rate": 1e-6, "epochs": 10**9, "batch_size": 1},
    "self_tuned": {"batch_size": 1, "epochs": 10**9, "stop": gdfast.Stop(tol=1e-14)},
}


def seconds_to_answer_ctrl_c(function, after):
    timer = threading.Timer(after, os.kill, (os.getpid(), signal.SIGINT))
    previous, sent = (
        signal.signal(signal.SIGINT, signal.default_int_handler),
        time.monotonic() + after,
    )
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            function()
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)
    return time.monotonic() - sent


@pytest.mark.parametrize("run", ENDLESS.values(), ids=ENDLESS)
def test_ctrl_c_ends_a_fit_and_the_next_one_works(backend, run):
    X, y = draw(LOSSES["logistic"], 30_000, WIDE)
    options = {"loss": "logistic", "threads": 2, "backend": backend}
    gdfast.fit(X[:50], y[:50], **options, **run | {"epochs": 1})  # Numba compiles here
    seconds_to_answer_ctrl_c(lambda: gdfast.fit(X, y, **options, **run), after=0.1)
    assert line(gdfast.fit(X_A, Y_A, backend=backend)) == pytest.approx((1.4, 0.9))


@pytest.mark.slow
@pytest.mark.parametrize("run", [*ENDLESS.values(), {}], ids=[*ENDLESS, "default"])
def test_ctrl_c_is_answered_within_half_a_second(backend, run):
    X = np.random.default_rng(0).standard_normal((400_000, 100), np.float32)
    y, options = (
        np.random.default_rng(1).integers(500, size=len(X)),
        {"loss": "softmax", "l2": 1e-3, "backend": backend},
    )
    gdfast.fit(X[:1000], y[:1000], **options, **run | {"epochs": 1})
    assert seconds_to_answer_ctrl_c(lambda: gdfast.fit(X, y, **options, **run), after=1.0) < 0.5


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this platform cannot fork")
@pytest.mark.parametrize("name", _backends.NAMES)
def test_a_forked_child_fits_on_threads(name):
    printed = run_code(f"""
        import os, signal, warnings
        import numpy as np, gdfast

        X = np.random.default_rng(0).normal(size=(100_000, {WIDE}))
        def fit():
            return gdfast.fit(X, X[:, 0] ** 3, threads=2, backend={name!r}).coef
        parents = fit()
        with warnings.catch_warnings(action="ignore"):  # of BLAS's threads
            child = os.fork()
        if not child:
            signal.alarm(60)
            os._exit(int((fit() != parents).any()))
        print(os.waitpid(child, 0)[1], (fit() == parents).all())
    """)
    assert printed.split() == ["0", "True"]


def test_concurrent_fits_get_the_answers_they_get_alone(backend):
    X, y = draw(rows=30_000, columns=WIDE)
    runs = [
        {},
        {"learning_rate": 0.1, "epochs": 5},
        {"learning_rate": 0.1, "epochs": 2, "batch_size": 500},
        {"optimizer": "adam", "batch_size": 500},
    ]

    def fit(run):
        return gdfast.fit(X, y, threads=2, backend=backend, **run)

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(fit, 3 * runs))
    for model, alone in zip(together, 3 * list(map(fit, runs)), strict=True):
        assert_same_run(model, alone, rtol=0)


@pytest.mark.parametrize("name", _backends.NAMES)
def test_global_state_is_left_as_it_was(name):
    printed = run_code(f"""
        import os, pickle, random, signal
        import numpy as np

        def state():
            smallest = float.fromhex("0x1p-1074")
            return (
                (smallest * 2).hex(), np.geterr(), np.get_printoptions(), dict(os.environ),
                pickle.dumps(np.random.get_state()), random.getstate(),
                signal.getsignal(signal.SIGINT),
            )
        before = state()
        import gdfast
        for run in ({{}}, {{"batch_size": 2, "init": "random"}}, {{"learning_rate": 9.0}}):
            gdfast.fit([0, 1, 2, 3], [1, 3, 2, 6], on_divergence="return", backend={name!r}, **run)
        print(state() == before)
    """)
    assert printed == "True\n"


@pytest.mark.parametrize("name", LOSSES)
def test_numpy_set_to_raise_disturbs_no_fit(backend, name):
    X, y = draw(LOSSES[name])
    expected = gdfast.fit(X, y, loss=name, backend=backend)
    with np.errstate(all="raise"):
        model = gdfast.fit(X, y, loss=name, backend=backend)
        assert model.evaluate(X, y) == pytest.approx(expected.final_loss)
        if name in ("logistic", "softmax"):
            assert model.predict_proba(1e4 * X).max() == 1.0


def test_import_brings_in_nothing_heavier_than_numpy():
    printed = run_code("""
        import sys, numpy
        before = set(sys.modules)
        import gdfast
        packages = {name.partition(".")[0] for name in set(sys.modules) - before}
        print(*packages - sys.stdlib_module_names)
    """)
    assert set(printed.split()) - {"numpy"} == {"gdfast"}


@pytest.mark.slow
@pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="reads Linux's /proc")
@pytest.mark.parametrize("name", ["cpp", "numba"])
def test_ten_thousand_fits_leak_neither_memory_nor_threads(name):
    X, y = draw(rows=30_000, columns=WIDE)
    problems = [
        (X, y, {"learning_rate": 0.1, "epochs": 1}),
        (X[:200], y[:200], {}),
        (sparse.csr_array(X[:200]), y[:200], {"optimizer": "adam", "batch_size": 8}),
        (X[:200], y[:200], {"learning_rate": 1e9}),
    ]

    def megabytes_and_threads_after(fits):
        for features, targets, run in problems * (fits // len(problems)):
            with suppress(gdfast.DivergenceError):
                gdfast.fit(features, targets, threads=2, backend=name, **run)
        gc.collect()
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") / 1e6, len(os.listdir("/proc/self/task"))

    before, after = megabytes_and_threads_after(1000), megabytes_and_threads_after(10_000)
    assert after[0] - before[0] < 2.0
    assert after[1] <= before[1]
