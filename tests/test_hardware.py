"""The kernels leave other Python threads free, and run on the oldest CPUs."""

import platform
import shutil
import subprocess
import sys
import threading

import numpy as np
import pytest

from gdfast import _backends
from gdfast._backends.base import Records, State
from gdfast._backends.dataset import Dataset
from gdfast._problem import Problem
from gdfast._solvers.stepper import method_for
from gdfast._sources.base import InMemory
from gdfast.losses import Squared
from gdfast.optimizers import GD
from samples import WIDE, draw


def lets_another_thread_run(work):
    """With no switch on a timer, this thread gets its turn only if `work` releases the GIL."""
    turns, interval = [], sys.getswitchinterval()

    def repeat():
        for _ in range(5000):
            if turns:
                return
            work()
        turns.append("worker")

    worker = threading.Thread(target=repeat)
    sys.setswitchinterval(1000.0)
    try:
        worker.start()
        turns.append("main")
        worker.join()
    finally:
        sys.setswitchinterval(interval)
    return turns == ["main"]


@pytest.mark.parametrize("name", ["cpp", "numba"])
def test_fits_on_python_threads_can_run_in_parallel(name):
    X, y = draw(rows=100_000, columns=WIDE)
    shard = _backends.load(name)(Dataset(X, y[:, None]), 1)
    problem = Problem(InMemory(shard), Squared(), 1)
    weights, method = problem.zeros(), method_for(problem, GD(), np.ones(1), None, None)
    state, records = State.at(weights).after(1), Records(np.empty((1, 1)), None, None)
    for work in (
        lambda: shard.evaluate(method.loss, weights),
        lambda: shard.descend(method, 0, np.array([0.01]), state, records),
    ):
        work()  # Numba compiles here
        assert lets_another_thread_run(work)


@pytest.mark.slow
@pytest.mark.skipif(
    platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"), reason="needs qemu-x86_64"
)
@pytest.mark.parametrize(("cpu", "best"), [("Nehalem", "baseline"), ("Haswell", "avx2")])
def test_an_older_cpu_meets_no_illegal_instruction(cpu, best):
    code = (
        "import gdfast; model = gdfast.fit([0, 1, 2, 3], [1, 3, 2, 6], backend='cpp');"
        "print(gdfast._core.instruction_sets()[0], f'{model.coef[0]:.6f} {model.intercept:.6f}')"
    )
    command = ["qemu-x86_64", "-cpu", cpu, sys.executable, "-c", code]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.stdout == f"{best} 1.400000 0.900000\n", done.stderr
