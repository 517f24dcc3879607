PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: run test test-compiler lint docs

run: $(VENV)/installed
	$(BIN)/python examples/inventory.py

test: $(VENV)/installed-dev
	$(BIN)/pytest -q -n auto

# What depends most on the version of Python. It needs no PyTorch.
test-compiler: $(VENV)/installed-test
	$(BIN)/pytest -q -n auto tests/runtime tests/compiler tests/test_docs.py

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The manual as a site, in site/. A broken link or a malformed docstring fails the build.
docs: $(VENV)/installed-docs
	$(BIN)/mkdocs build --strict

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -e .
	touch $@

$(VENV)/installed-test: $(VENV)/installed
	$(BIN)/pip install -q -e ".[test]"
	touch $@

$(VENV)/installed-docs: $(VENV)/installed
	$(BIN)/pip install -q -e ".[docs]"
	touch $@

$(VENV)/installed-dev: $(VENV)/installed
	$(BIN)/pip install -q -e ".[dev]"
	touch $@
