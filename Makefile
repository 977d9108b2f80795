# Each target sets up what it needs in .venv.
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip --quiet --disable-pip-version-check
SUITE ?= bench
# The processes that run the tests. With 0, pytest runs them itself, as a debugger needs.
JOBS ?= 2

.PHONY: demo test lint dist check-wheel check-git check-arm bench bench-quick papers clean

demo: .venv/installed-plot
	$(BIN)/fastmc demo --pages demo $(if $(DATA),"$(DATA)")

test:
	$(MAKE) -j2 lint check-wheel
	$(BIN)/python -m pytest --numprocesses $(JOBS) --dist worksteal $(ARGS)

# mypy and import-linter cannot follow kernels/ to fastmc.kernels, so they check the wheel.
MYPY := ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache
lint: dist
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(PIP) install --no-deps --no-compile --target build/installed dist/*.whl
	cd build/installed && ../../$(BIN)/lint-imports --no-cache --no-logo ../../pyproject.toml
	cd build/installed && $(MYPY) -p fastmc
	cd build/installed && $(MYPY) ../../tests/installed/user.py ../../examples

# The source distribution, and the wheel from that. An old egg-info would add the files that it lists.
dist: .venv/installed-test
	rm -rf build dist *.egg-info
	$(BIN)/python -m build --quiet

check-wheel: dist
	sh tests/installed/check.sh $(BIN)/python dist/*.whl

# This installs the last commit.
check-git: | $(BIN)/python
	sh tests/installed/check.sh $(BIN)/python "git+file://$(CURDIR)@$$(git rev-parse HEAD)"

# The three jobs on an emulated aarch64. It needs qemu-user, gcc-aarch64-linux-gnu and micromamba.
check-arm: .venv/installed-test
	sh tests/arm/check.sh $(BIN)/python

bench: .venv/installed-bench .venv/peers
	$(BIN)/python -m pytest $(SUITE) $(ARGS)

# It needs no data, and fails if a ratio has fallen. ARGS=--save-baseline keeps the new ratios.
bench-quick: .venv/installed-bench .venv/peers
	$(BIN)/python -m pytest bench/quick $(ARGS)

papers: .venv/installed-test
	$(BIN)/python -m bench.papers $(ARGS)

clean:
	rm -rf .venv build dist demo .arm .papers *.egg-info .*_cache .hypothesis

$(BIN)/python:
	$(PYTHON) -m venv .venv

LASSO_SOURCES := $(wildcard kernels/clustering/*.pyx kernels/clustering/*.pxi)

# fastmc, editable, with one of its extras. Python compiles only the modules that are imported, which saves time.
.venv/installed-%: pyproject.toml setup.py $(LASSO_SOURCES) | $(BIN)/python
	$(PIP) install --no-compile --editable ".[$*]"
	touch $@

# Without these flags, LIBMF builds without its vector code. LightFM's own build adds OpenMP and -march=native.
VECTOR_FLAGS := -O3 -march=native -DUSEAVX
.venv/peers: | $(BIN)/python
	CFLAGS="$(VECTOR_FLAGS)" CXXFLAGS="$(VECTOR_FLAGS)" $(PIP) install --no-cache-dir --no-binary libmf libmf
	CFLAGS=-O3 $(PIP) install --no-cache-dir --no-binary lightfm-next lightfm-next
	touch $@
