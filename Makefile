PYTHON ?= python3
# Development only: the package itself accepts a wide range.
TORCH ?= torch==2.13.0
BIN := .venv/bin

.PHONY: demo test lint notebooks

demo: .venv/.package
	$(BIN)/vecmarl demo

test: .venv/.dev
	$(BIN)/pytest

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/.package: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet $(TORCH)
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.dev: .venv/.package
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
