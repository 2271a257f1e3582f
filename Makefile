PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest -q -n 2 --dist loadgroup --no-loadscope-reorder

.PHONY: demo test lint bench

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

demo: .venv/installed
	$(BIN)/manijax demo --out out/demo --overwrite

# The kernels' rounding depends on the optimiser, so their values are tested as users compile them.
test: .venv/installed
	$(PYTEST) tests/geometry --ignore tests/geometry/test_laws.py
	$(PYTEST) --quick-compile --ignore-glob 'tests/geometry/test_[!l]*'

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=. $(BIN)/lint-imports

bench: .venv/installed
	$(BIN)/python -m benchmarks --out out/benchmarks
