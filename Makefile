PYTHON ?= python3
BIN := .venv/bin
REPORTS := $(patsubst %/results.json,%,$(wildcard reports/*/results.json))

.PHONY: setup demo test lint reports benchmark $(REPORTS)

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: setup
	$(BIN)/onevector run demo

test: setup
	$(BIN)/pytest --numprocesses 2 --dist worksteal

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

reports: setup
	@$(MAKE) --no-print-directory --jobs 2 $(REPORTS)

$(REPORTS):
	$(BIN)/onevector report $@ > /dev/null

benchmark: setup
	$(BIN)/python benchmarks/run.py
