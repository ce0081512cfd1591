"""The `timed` fixture, through which every figure reaches the report."""

import time
from importlib.metadata import distributions

import pytest

from gdfast._backends.cpp import instruction_set
from harness import Entry

#: A contender is repeated until it has had this long, within these numbers of rounds.
_SECONDS, _LEAST_ROUNDS, _MOST_ROUNDS = 0.7, 3, 300
#: One round is enough for a contender this slow.
_SLOW_SECONDS = 3.0
#: OpenBLAS's threads spin after a call, and would slow whoever is timed next.
_SETTLING_SECONDS = 0.2
_PACKAGES = (
    "numpy",
    "scipy",
    "numba",
    "scikit-learn",
    "glum",
    "snapml",
    "jax",
    "dask-ml",
    "scikit-learn-intelex",
)


def pytest_benchmark_update_machine_info(machine_info):
    machine_info["vectors"] = instruction_set()
    versions = {each.name.replace("_", "-").lower(): each.version for each in distributions()}
    machine_info["packages"] = [f"{name} {versions.get(name, 'absent')}" for name in _PACKAGES]


@pytest.fixture
def timed(benchmark, request):
    """``timed(work, contender, function, check)`` records the best time of ``function()``.

    `check` is given each timed run's result. It returns None if that is right, and otherwise says
    what is wrong: gdfast then fails the benchmark, and a peer is reported but not counted.
    A contender's name starts with "gdfast" if it is ours; plain "gdfast" is the one that the
    work's targets are about. `seconds` is the time of a run that has been checked already.
    """

    def run(work, contender, function, check, note="", seconds=0.0):
        if seconds > _SLOW_SECONDS:
            benchmark.pedantic(lambda: None, rounds=1)
            benchmark.extra_info.update(Entry(work, contender, "", note).as_json(), seconds=seconds)
            return
        faults, results = [], []

        def call():
            results.append(function())

        def verify():
            while results:
                faults.append(check(results.pop()))

        time.sleep(_SETTLING_SECONDS)
        started = time.perf_counter()
        benchmark.group = work.name
        if contender.startswith("gdfast") or work.warms_peers:
            call()  # compiles, imports and fills the caches
            started = time.perf_counter()
        call()
        first = time.perf_counter() - started
        if first > _SLOW_SECONDS:
            benchmark.pedantic(lambda: None, rounds=1)
            benchmark.extra_info["seconds"] = first
        else:
            rounds = int(min(max(_SECONDS / first, _LEAST_ROUNDS), _MOST_ROUNDS))
            benchmark.pedantic(call, setup=verify, rounds=rounds)
        verify()
        fault = next(filter(None, faults), "")
        benchmark.extra_info.update(Entry(work, contender, fault, note).as_json())
        assert not (fault and contender.startswith("gdfast")), fault

    return run


@pytest.fixture
def absent(benchmark):
    """``absent(work, contender)`` reports a peer with no time: not installed, or `why`."""

    def run(work, contender, why="absent"):
        benchmark.pedantic(lambda: None, rounds=1)
        benchmark.extra_info.update(Entry(work, contender, why).as_json(), seconds=None)

    return run


@pytest.fixture
def measured(benchmark):
    """``measured(section, name, value, target, is_met)`` reports a figure that is not a race."""

    def run(section, name, value, target, is_met):
        if not (figures := benchmark.extra_info.setdefault("figures", [])):
            benchmark.pedantic(lambda: None, rounds=1)
        figures.append([section, name, value, target, bool(is_met)])

    return run
