VERSION := $(file < .python-version)
PYTHON ?= python$(VERSION)
BIN := .venv/bin
INSTALL := $(BIN)/pip install
PIP := $(INSTALL) --quiet --constraint constraints.txt

# Many containers set this. The tests start hundreds of processes, and each would compile again.
unexport PYTHONDONTWRITEBYTECODE

# Makes the virtual environment $(1), in place of any that is there.
define new_environment
@$(PYTHON) -c '' 2>/dev/null || { \
	echo "molscatter needs Python $(VERSION), and $(PYTHON) does not run. Install it, as by" \
	"'uv python install $(VERSION)', or name it: make PYTHON=/path/to/python$(VERSION)" >&2; exit 1; }
$(PYTHON) -m venv --clear $(1)
endef

.PHONY: demo test lint docs lowest

demo: .venv/installed
	$(BIN)/molscatter run --store demo-store

# In the order of the files. By default those with few tests go last, and they are the slowest.
test: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

docs: .venv/installed-dev
	$(BIN)/mkdocs build

# Each `name>=version` among the dependencies becomes `name==version`.
lowest:
	$(call new_environment,.venv-lowest)
	sed -n '/^dependencies/,/^]/s/ *"\(.*\)>=\([^,"]*\).*/\1==\2/p' pyproject.toml > .venv-lowest/pins.txt
	.venv-lowest/bin/pip install --quiet --constraint .venv-lowest/pins.txt .
	.venv-lowest/bin/molscatter run --store .venv-lowest/store

# Named by its version, so that an environment of another Python is replaced.
$(BIN)/pip$(VERSION):
	$(call new_environment,.venv)

.venv/installed: pyproject.toml constraints.txt $(BIN)/pip$(VERSION)
	$(PIP) --editable .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt $(BIN)/pip$(VERSION)
	$(PIP) --editable '.[dev]'
	touch $@ .venv/installed
