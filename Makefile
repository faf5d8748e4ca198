PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint test-bounds test-lowest test-device benchmarks

demo: .venv/.installed
	$(BIN)/tallyfly demo

test: .venv/.installed-dev
	$(BIN)/python -m pytest

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ .venv/.installed

# The tests that reach the CPU kernels with awkward shapes and other parties' files.
KERNEL_TESTS := $(addprefix tests/test_,$(addsuffix .py,winner_take_all fly sparse counting compact_tally refinement products sliding moments hostile regular_lines))

test-bounds: .venv/.installed-dev
	NUMBA_BOUNDSCHECK=1 $(BIN)/python -m pytest $(KERNEL_TESTS)

# Every dependency at the oldest version that pyproject.toml allows, without the extras.
test-lowest: .venv/.installed-dev
	$(PYTHON) -m venv .venv/lowest
	$(BIN)/python .ci/lowest.py > .venv/lowest/requirements.txt
	.venv/lowest/bin/python -m pip install --quiet -r .venv/lowest/requirements.txt --editable .
	.venv/lowest/bin/python -m pytest --ignore-glob='*cuda*' --ignore-glob='*dask*' --ignore-glob='*flower*'

# The small install of docs/devices.md, from nothing.
test-device: .venv/.installed-dev
	$(PYTHON) -m venv --clear .venv/device
	.venv/device/bin/python -m pip install --quiet -r requirements-device.txt
	.venv/device/bin/python -m pip install --quiet --no-deps .
	DEVICE_PYTHON=$(CURDIR)/.venv/device/bin/python $(BIN)/python -m pytest tests/test_small_install.py

# Regenerates docs/benchmarks.md and its charts. The peer wisardpkg needs a C++ compiler, and the export
# needs Debian's gcc-arm-none-eabi and qemu-system-arm.
benchmarks: .venv/.installed-dev
	$(BIN)/python -m pip install --quiet emlearn faiss-cpu pybind11 setuptools wheel
	$(BIN)/python -m pip install --quiet --no-build-isolation wisardpkg==2.0.0a7
	$(BIN)/python benchmarks/run_all.py --data "$(DATA)"
