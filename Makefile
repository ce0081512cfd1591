# Each target sets up what it needs in .venv. It takes Python 3.11 or later and a C++17 compiler.
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
CPP := $(wildcard cpp/*.?pp cpp/kernels/*.?pp src/*.?pp)
BUILD_INPUTS := $(CPP) CMakeLists.txt pyproject.toml

.PHONY: demo test test-slow lint strict-build sanitize bench

demo: $(VENV)/.has-sklearn
	$(BIN)/python examples/demo.py

test: $(VENV)/.has-dev
	$(BIN)/pytest

test-slow: $(VENV)/.has-dev
	$(BIN)/pytest -m slow

lint: $(VENV)/.has-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(CPP)

strict-build: $(BIN)/python
	$(BIN)/pip wheel --quiet --no-deps --wheel-dir build/wheel -Ccmake.define.GDFAST_WERROR=ON .

sanitize:
	PYTHON=$(PYTHON) .ci/sanitize

# Those two variables would hold the peers to a slow BLAS kernel.
bench: $(VENV)/.has-bench
	mkdir -p build
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/pytest benchmarks -W ignore \
		--benchmark-quiet --benchmark-json build/benchmarks.json
	$(BIN)/python benchmarks/report.py build/benchmarks.json

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --upgrade pip

$(VENV)/.has-%: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
