PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# A file's tests share servers, so they stay in one process. Each process may hold torch and Ray,
# and waits for a third of its time, so three fill even two cores. Sorted by their number of
# tests, the slow files would come last, and leave cores idle.
PYTEST := $(BIN)/pytest --numprocesses=3 --dist=loadfile --no-loadscope-reorder
# An install also compiles the kernels.
BUILD_INPUTS := pyproject.toml setup.py $(wildcard translator_server/engines/native/kernels/*)

.PHONY: run test quick benchmark

run: $(VENV)/installed
	$(BIN)/python server.py -c conf.json $(FLAGS)

test: $(VENV)/installed-for-tests
	@# An install goes on without the kernels, and their tests would then be skipped.
	! command -v cc >/dev/null || $(BIN)/python -c "import translator_server.engines.native._kernels"
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	@# The tests start hundreds of processes, which may not be allowed to write bytecode themselves.
	$(BIN)/python -m compileall -q translator_server benchmarks tests/support
	$(PYTEST)

quick: $(VENV)/installed-for-tests
	$(PYTEST) -m "not slow"

benchmark: $(VENV)/installed-for-tests
	$(BIN)/python -m benchmarks.compare $(FLAGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

$(VENV)/installed-for-tests: $(BUILD_INPUTS) requirements-test.txt | $(BIN)/python
	$(BIN)/pip install -q -r requirements-test.txt
	touch $@
