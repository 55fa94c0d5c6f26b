PYTHON ?= python3
BIN := .venv/bin
PIP_INSTALL := $(BIN)/python -m pip install --constraint constraints.txt
VERSIONS := pyproject.toml constraints.txt
# Each of these files records that a set of packages is in .venv.
CORE := .venv/.installed-core
DEV := .venv/.installed
DOCS := .venv/.installed-docs

.PHONY: install run lint test test-slow benchmark gpu-check reference docs

install: $(DEV)

$(BIN)/python:
	$(PYTHON) -m venv .venv

$(CORE): $(VERSIONS) | $(BIN)/python
	$(PIP_INSTALL) --editable .
	touch $@

$(DEV): $(VERSIONS) | $(BIN)/python
	$(PIP_INSTALL) --editable '.[dev]'
	$(PIP_INSTALL) --no-deps --upgrade --target .venv/inception torch-fidelity
	touch $@ $(CORE)

$(DOCS): $(VERSIONS) | $(BIN)/python
	$(PIP_INSTALL) --editable '.[docs]'
	touch $@ $(CORE)

run: $(CORE)
	$(BIN)/rankwise train data=s_curve model=lwgan

lint: install
	$(BIN)/ruff check --no-cache . # its cache misses a moved module, which changes the import order
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest --quiet --noconftest tests/test_import_circles.py

test: lint
	$(BIN)/python -m compileall -q src # many tests start a process, which may not write bytecode
	$(BIN)/pytest --numprocesses 2 --dist worksteal --ignore tests/devices
	$(BIN)/pytest --numprocesses 2 --dist worksteal tests/devices --imitation-gpu

test-slow: install
	$(BIN)/pytest -m slow

benchmark: install
	for name in sweeps reports steps layouts convolutions celeba_cache dimension dimension_time \
		attacks toy_ranks tables damaged_images; do \
		$(BIN)/python benchmarks/$$name.py || exit 1; done

gpu-check: install
	$(BIN)/python benchmarks/gpu_check.py $(PARTS)

reference: install
	$(BIN)/python docs/make_config_reference.py

docs: $(DOCS)
	$(BIN)/mkdocs build --strict
