"""What a sweep saves, and what the progress bar costs."""

import contextlib
import io
import time

import numpy as np
import pytest

import gdfast
from gdfast._training.driver import _Driver
from harness import Target, Work

SECTION = "Steering"
ROWS, COLUMNS, EPOCHS = 1_000_000, 100, 5
RATES = np.geomspace(0.003, 0.3, 8)


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    X = random.standard_normal((ROWS, COLUMNS))
    return X, X @ random.normal(0.0, 0.2, COLUMNS) + random.logistic(size=ROWS) > 0.0


@pytest.mark.parametrize("batch_size", [None, 256])
@pytest.mark.parametrize("contender", ["gdfast", "gdfast, one rate"])
def test_sweep(timed, table, batch_size, contender):
    batches = f"batches of {batch_size}" if batch_size else "full batch"
    work = Work(
        SECTION,
        f"Sweep of {len(RATES)} rates, logistic, {ROWS:,} × {COLUMNS}, {EPOCHS} epochs, {batches}",
        (Target(1 / 3, against="gdfast, one rate"),),
    )
    options = {"loss": "logistic", "epochs": EPOCHS, "batch_size": batch_size, "progress": False}

    def one():
        return gdfast.fit(*table, learning_rate=RATES[-1], **options)

    def last_of_eight():
        return gdfast.sweep(*table, RATES, **options)[-1]

    ours, other = (last_of_eight, one) if contender == "gdfast" else (one, last_of_eight)
    expected = other().coef

    def check(model):
        return None if np.allclose(model.coef, expected, 1e-9, 1e-12) else "sweep and fit differ"

    timed(work, contender, ours, check)


@pytest.mark.parametrize(("rows", "epochs"), [(100, 500_000), (ROWS, 50)])
def test_progress_bar(measured, monkeypatch, table, rows, epochs):
    """Times the bar's own calls, since the difference between two runs would be mostly noise."""
    spent, show = [], _Driver._show_progress

    def timed_show(driver):
        started = time.perf_counter()
        show(driver)
        spent.append(time.perf_counter() - started)

    X, y = (part[:rows] for part in table)
    options = {"loss": "logistic", "learning_rate": 0.1, "progress": True}
    with contextlib.redirect_stderr(io.StringIO()) as screen:
        gdfast.fit(X, y, epochs=1, **options)  # imports tqdm
        monkeypatch.setattr(_Driver, "_show_progress", timed_show)
        started = time.perf_counter()
        gdfast.fit(X, y, epochs=epochs, **options)
        share = sum(spent) / (time.perf_counter() - started)
    assert f"{epochs:,}/{epochs:,}" in screen.getvalue()
    name = f"The progress bar's share of a fit, {rows:,} × {COLUMNS}"
    measured(SECTION, name, f"{share:.2%}", "under 2%", share < 0.02)
