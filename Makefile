PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
# Tests also load models without eventsift, and the hub's client overflows on a huge timeout.
export HF_HUB_ETAG_TIMEOUT := 300

.PHONY: install demo test lint wheel-test

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev,text,backbones,s3]'
	touch $@

demo: install
	$(BIN)/eventsift demo

# Idle OpenMP and BLAS threads would spin on the core that the other test process needs.
test: export OMP_WAIT_POLICY := PASSIVE
test: export OPENBLAS_THREAD_TIMEOUT := 4
test: install
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel-test: install
	.ci/try-wheel
