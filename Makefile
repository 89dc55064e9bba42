PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: run test quick benchmark

run: $(VENV)/installed
	$(BIN)/python server.py -c conf.json $(FLAGS)

test: $(VENV)/installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest

quick: $(VENV)/installed-for-tests
	$(BIN)/pytest -m "not slow"

benchmark: $(VENV)/installed-for-tests
	$(BIN)/python -m benchmarks.compare $(FLAGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

$(VENV)/installed-for-tests: pyproject.toml requirements-test.txt | $(BIN)/python
	$(BIN)/pip install -q -r requirements-test.txt
	touch $@
