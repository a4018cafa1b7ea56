PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: demo test lint docs lowest

demo: .venv/installed
	$(BIN)/molscatter run --store demo-store

test: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

docs: .venv/installed-dev
	$(BIN)/mkdocs build

# Each `name>=version` among the dependencies becomes `name==version`.
lowest:
	rm -rf .venv-lowest
	$(PYTHON) -m venv .venv-lowest
	sed -n '/^dependencies/,/^]/s/ *"\(.*\)>=\([^,"]*\).*/\1==\2/p' pyproject.toml > .venv-lowest/pins.txt
	.venv-lowest/bin/pip install --quiet --constraint .venv-lowest/pins.txt .
	.venv-lowest/bin/molscatter run --store .venv-lowest/store

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --editable .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --editable '.[dev]'
	touch $@ .venv/installed
