# Each target sets up what it needs in .venv. PYTHON must be 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench wheel test-arm

demo: .venv/has-package
	$(BIN)/python examples/quickstart.py

test: .venv/has-dev
	$(BIN)/python -m pytest -n 2 --dist loadfile --doctest-modules $(ARGS)

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/has-bench
	$(BIN)/python -m benchmarks.race $(ARGS)

# KERNELS=native builds for this machine's level alone.
KERNELS ?= all
wheel: | $(BIN)/pip
	rm -f dist/*.whl
	$(BIN)/python -m pip wheel --no-deps --wheel-dir dist --config-settings kernels=$(KERNELS) .

test-arm: .venv/has-dev
	bash tools/test-arm $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/has-package: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

.venv/has-dev .venv/has-bench: .venv/has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	@touch $@
