"""Fixtures for the whole suite."""

from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from gdfast import _core

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(params=[*(f"cpp-{name}" for name in _core.instruction_sets()), "numba", "numpy"])
def backend(request, monkeypatch):
    """Each backend's name; for C++, under each instruction set that this CPU has."""
    name, _, instruction_set = request.param.partition("-")
    if instruction_set:
        monkeypatch.setenv("GDFAST_INSTRUCTION_SET", instruction_set)
    return name


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the reference tables are not beside this checkout")
    return SHARED_DATA
