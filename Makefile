PYTHON ?= python3
# Installed only into an environment that has no torch yet. The tests run on this version.
TORCH ?= torch==2.13.0; python_version < "3.15"
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable
REPORTS := $(patsubst %/results.json,%,$(wildcard reports/*/results.json))

.PHONY: setup demo test lint reports benchmark gpu-check $(REPORTS)

# The kit alone.
.venv/kit: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip show --quiet torch 2> /dev/null || $(BIN)/pip install --quiet '$(TORCH)'
	$(INSTALL) .
	touch $@

# The kit and the tools that develop it.
setup: .venv/installed

.venv/installed: .venv/kit
	$(INSTALL) '.[dev]'
	touch $@

demo: .venv/kit
	$(BIN)/onevector run demo

test: setup
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

reports: .venv/kit
	@$(MAKE) --no-print-directory --jobs 2 $(REPORTS)

$(REPORTS):
	$(BIN)/onevector report $@ > /dev/null

benchmark: .venv/kit
	$(BIN)/python benchmarks/run.py $(ARGS)

# Installs nothing, so that it works offline: it takes .venv if that is there, and else $(PYTHON).
gpu-check:
	$(or $(wildcard $(BIN)/python),$(PYTHON)) benchmarks/gpu_check.py $(ARGS)
