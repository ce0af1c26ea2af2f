PYTHON ?= python3
LEVEL ?= core
VENV := .venv
BIN := $(VENV)/bin

# Most of what is installed is never imported, so Python compiles only what is, when it first needs it.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test quick lint setup

demo: setup
	$(BIN)/python examples/replay.py fill

test: setup
	$(BIN)/pytest -q -n auto --maxprocesses 8 --dist worksteal --perfgate-level=$(LEVEL)

quick: $(VENV)/gate.stamp
	$(BIN)/pytest -q -n auto --maxprocesses 8 --dist worksteal --quick $(addprefix --ignore=tests/,e2e ops perf)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

setup: $(VENV)/ops.stamp

$(VENV)/gate.stamp: pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --no-compile -r requirements-dev.txt -e .
	touch $@

$(VENV)/ops.stamp: $(VENV)/gate.stamp ops/setup.py ops/pyproject.toml $(shell find ops/csrc -type f)
	$(BIN)/pip install --quiet --no-deps --no-build-isolation -e ./ops
	touch $@
