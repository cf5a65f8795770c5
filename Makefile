PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
export ORT_DISABLE_TELEMETRY := 1

.PHONY: run test lint peers bench

run: $(VENV)/.installed
	$(BIN)/opcua-onnx demo

test: $(VENV)/.dev
	$(BIN)/python -m compileall -q opcua_onnx
	$(BIN)/pytest -n 3 --dist worksteal

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Other people's implementations, to test against. The tests that need one skip without it, except in CI.
peers: tests/peers/node_modules/.installed .venv-mlserver/.installed .venv-kserve/.installed

.venv-%/.installed: tests/peers/%-requirements.txt
	$(PYTHON) -m venv .venv-$*
	.venv-$*/bin/python -m pip install --quiet -r $<
	touch $@

%/node_modules/.installed: %/package.json
	cd $* && npm install --ignore-scripts --no-audit --no-fund --no-package-lock
	touch $@

bench: $(VENV)/.dev benchmarks/node_modules/.installed
	$(BIN)/python -m benchmarks.compare
	$(BIN)/python -m benchmarks.latency
	$(BIN)/python -m benchmarks.scale

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: set PYTHON")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ $(VENV)/.installed
