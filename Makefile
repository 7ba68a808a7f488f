PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
FLOORS := $(VENV)/floors
PYTEST_OPTIONS := -q -n 2 --dist loadfile
EXTRAS := test lint bench

.PHONY: demo test test-floors lint bench bench-adelie clean

demo: $(VENV)/.core
	@$(BIN)/python examples/demo.py

test: $(VENV)/.test
	$(BIN)/pytest $(PYTEST_OPTIONS)

# With the oldest Python, and the oldest release of each library, that pyproject.toml allows.
test-floors: $(VENV)/.floors
	NUMBA_CACHE_DIR=$(abspath $(FLOORS))/kernels $(FLOORS)/bin/pytest $(PYTEST_OPTIONS)

lint: $(VENV)/.test $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# For some workloads only: make bench ONLY="lasso sparse"
bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks --markdown $(ONLY)

# adelie, the peer for penalty paths, pins NumPy 1 and so needs an environment of its own.
bench-adelie: $(VENV)/.bench
	$(PYTHON) -m venv .venv-adelie
	.venv-adelie/bin/python -m pip install --quiet adelie
	ADELIE_PYTHON=.venv-adelie/bin/python $(BIN)/python -m benchmarks --markdown path

clean:
	rm -rf $(VENV) .venv-adelie build dist

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

# Each floor becomes a pin, so one that cannot be installed beside the others fails here.
$(VENV)/.floors: pyproject.toml $(VENV)/.lint
	$(BIN)/uv venv --quiet --clear --python 3.11 $(FLOORS)
	grep -oE '"[a-z][^" ]*>=[0-9.]+' $< | sed -E 's/"|\[.*\]//g; s/>=/==/' >$(FLOORS)/pins.txt
	$(BIN)/uv pip install --quiet --python $(FLOORS) -c $(FLOORS)/pins.txt --editable ".[test]"
	touch $@

$(EXTRAS:%=$(VENV)/.%): $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@ $(VENV)/.core
