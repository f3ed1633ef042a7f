PYTHON ?= python3
# Development only: the package itself accepts a wide range.
TORCH ?= torch==2.13.0
BIN := .venv/bin

.PHONY: demo test slow gpu lint notebooks table

demo: .venv/.package
	$(BIN)/vecmarl demo

# Idle OpenMP threads would spin on the core that the other test process needs.
test: .venv/.dev .venv-numpy1/.ready .venv-unity028/.ready .venv-unity110/.ready \
        .venv-originals/.ready
	OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses 2 --dist worksteal

slow: .venv/.dev .venv-pandas2/.ready .venv-originals/.ready
	$(BIN)/pytest -m slow --timeout 3000

# Its own environment, since .venv may hold a torch for the CPU alone.
gpu: .venv-gpu/.ready
	.venv-gpu/bin/python -c 'import torch; torch.cuda.init()'
	.venv-gpu/bin/pytest tests/cuda/test_on_a_card.py
	.venv-gpu/bin/python benchmarks/gpu.py

table: .venv/.dev .venv-originals/.ready
	$(BIN)/python benchmarks/learning.py

notebooks: .venv/.dev
	$(BIN)/jupyter execute --inplace notebooks/*.ipynb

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

.venv-gpu/.ready: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --editable '.[cuda,geo]' pytest pytest-timeout scipy
	touch $@

# Laid over .venv, so that the readers' tests run under pandas 2 as well as 3.
.venv-pandas2/.ready: .venv/.dev
	$(BIN)/pip install --quiet --upgrade --no-deps --target $(@D) 'pandas<3' pytz
	touch $@

# The originals that need the old gym, which other libraries in .venv should not find.
.venv-originals/.ready: .venv/.dev
	$(BIN)/pip install --quiet --upgrade --no-deps --target $(@D) \
	    overcooked-ai==1.1.0 lbforaging==1.1.1 gym==0.26.2
	touch $@

# Other interpreters for the pool's workers. Where one cannot be made, its tests skip.

.venv-numpy1/.ready:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --only-binary :all: 'numpy<2' gymnasium && touch $@ \
	    || echo "numpy 1 has no wheel for this Python: the tests under it will be skipped"

.venv-unity028/.ready:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet mlagents-envs==0.28.0 'numpy>=2' 'protobuf<3.21' setuptools
	touch $@

# mlagents-envs 1.1.0 takes only Python 3.10.1 to 3.10.12.
CONDA := $(shell command -v micromamba || command -v mamba || command -v conda || true)
.venv-unity110/.ready:
	rm -rf $(@D)
	{ python3.10 -c 'import sys; sys.exit(not 1 <= sys.version_info[2] <= 12)' 2>/dev/null \
	        && python3.10 -m venv $(@D) \
	    || { test -n "$(CONDA)" && "$(CONDA)" create --quiet --yes --prefix "$(CURDIR)/$(@D)" \
	        --override-channels --channel conda-forge python=3.10.12 pip; }; } \
	    && $(@D)/bin/python -m pip install --quiet mlagents-envs==1.1.0 && touch $@ \
	    || echo "mlagents-envs 1.1.0 needs Python 3.10.12, or micromamba, mamba or conda" \
	        "to fetch it: its tests will be skipped"
