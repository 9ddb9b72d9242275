PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PLATFORMS := x86_64-manylinux_2_28 aarch64-manylinux_2_28 x86_64-apple-darwin aarch64-apple-darwin \
	x86_64-pc-windows-msvc
RESOLVE := $(BIN)/uv pip compile pyproject.toml --quiet --only-binary :all: \
	$(addprefix --extra ,dask mqtt opcua prometheus sympy)

.PHONY: demo test lint wheels peers

demo: $(VENV)/installed
	$(BIN)/faultwise demo

test: $(VENV)/installed-dev
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheels: $(VENV)/installed-dev
	$(MAKE) --silent --jobs $(addprefix wheels-,$(PLATFORMS))

# The floors on the oldest Python, and the newest releases on the last one with numba for Intel Macs.
wheels-%:
	$(RESOLVE) --python-platform $* --python-version 3.11 --resolution lowest-direct >/dev/null
	$(RESOLVE) --python-platform $* --python-version 3.13 >/dev/null

peers: $(VENV)/installed
	$(BIN)/pip install -q -e ".[dask,opcua,peers]"

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -e .
	touch $@

# Dependency groups need pip 25.1.
$(VENV)/installed-dev: $(VENV)/installed
	$(BIN)/pip install -q "pip>=25.1"
	$(BIN)/pip install -q --group dev
	touch $@
