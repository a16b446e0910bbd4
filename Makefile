# Each target creates .venv and installs what it needs. Name another interpreter with `make PYTHON=python3.12 ...`.

PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

# Options go in ARGS: make demo ARGS="--port 9000"
demo: .venv/product.stamp
	$(BIN)/wardkey demo $(ARGS)

# Options go in ARGS: make test ARGS=tests/policies
# The tests start hundreds of processes, and without cached bytecode each would compile Wardkey again.
test: .venv/tools.stamp
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile -rfEs $(ARGS)

lint: .venv/tools.stamp
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy

.venv/product.stamp: pyproject.toml
	$(call install,.)
	touch $@

.venv/tools.stamp: pyproject.toml
	$(call install,'.[dev]')
	touch $@ .venv/product.stamp

# Until an installation has succeeded, .venv is made afresh each time, so that another PYTHON takes effect.
define install
	@test -e .venv/product.stamp || { $(PYTHON) deploy/check-python && $(PYTHON) -m venv --clear .venv; }
	$(BIN)/pip install --disable-pip-version-check --editable $(1)
endef
