# Each target creates .venv and installs what it needs. Name another interpreter with `make PYTHON=python3.12 ...`.

PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

# Options go in ARGS: make demo ARGS="--port 9000"
demo: .venv/product.stamp
	$(BIN)/wardkey demo $(ARGS)

# Options go in ARGS: make test ARGS=tests/policies
test: .venv/tools.stamp
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile -rfEs $(ARGS)

lint: .venv/tools.stamp
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Wardkey needs Python 3.11 or later: make PYTHON=...")'
	$(PYTHON) -m venv .venv

.venv/product.stamp: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --disable-pip-version-check --editable .
	touch $@

.venv/tools.stamp: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --disable-pip-version-check --editable '.[dev]'
	touch $@ .venv/product.stamp
