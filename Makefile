PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install run lint test test-slow benchmark gpu-check reference

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint constraints.txt --editable '.[dev]'
	$(BIN)/python -m pip install --constraint constraints.txt --no-deps --upgrade \
		--target .venv/inception torch-fidelity
	touch $@

run: install
	$(BIN)/rankwise train data=s_curve model=lwgan

lint: install
	$(BIN)/ruff check --no-cache . # its cache misses a moved module, which changes the import order
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/python -m compileall -q src # many tests start a process, which may not write bytecode
	$(BIN)/pytest --numprocesses 2 --dist worksteal --ignore tests/devices
	$(BIN)/pytest --numprocesses 2 --dist worksteal tests/devices --imitation-gpu

test-slow: install
	$(BIN)/pytest -m slow

benchmark: install
	for name in sweeps reports steps layouts convolutions celeba_cache dimension attacks toy_ranks tables \
		damaged_images; do \
		$(BIN)/python benchmarks/$$name.py || exit 1; done

gpu-check: install
	$(BIN)/python benchmarks/gpu_check.py $(PARTS)

reference: install
	$(BIN)/python docs/make_config_reference.py
