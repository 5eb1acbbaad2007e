PYTHON ?= python3
BIN := .venv/bin

.PHONY: install quickstart headline regularizers test lint

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

quickstart: install
	$(BIN)/lowres study quickstart --workers 2
	$(BIN)/lowres table quickstart --workers 2

headline: install
	$(BIN)/python scripts/headline.py

regularizers: install
	$(BIN)/python scripts/regularizers.py

test: install
	$(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist loadfile

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
