PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install run lint test test-slow benchmark reference

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint constraints.txt --editable '.[dev]'
	touch $@

run: install
	$(BIN)/rankwise train data=s_curve model=lwgan

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest --numprocesses 2

test-slow: install
	$(BIN)/pytest -m slow

benchmark: install
	$(BIN)/python benchmarks/sweeps.py

reference: install
	$(BIN)/python docs/make_config_reference.py
