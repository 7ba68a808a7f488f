PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
EXTRAS := test lint bench

.PHONY: demo test lint bench bench-adelie clean

demo: $(VENV)/.core
	@$(BIN)/python examples/demo.py

test: $(VENV)/.test
	$(BIN)/pytest -q -n 2 --dist loadfile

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

$(EXTRAS:%=$(VENV)/.%): $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@ $(VENV)/.core
