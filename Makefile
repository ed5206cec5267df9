PYTHON ?= python3
BIN := .venv/bin
SOURCES := $(shell find fsql udfs -name '*.py')

.PHONY: demo test lint bench sweep reference

demo: .venv/.with-nothing .venv/.kernels
	$(BIN)/fsql demo

test: .venv/.with-test .venv/.kernels
	$(BIN)/pytest -n auto --dist loadfile

lint: .venv/.with-test .venv/.with-spark
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/.with-bench .venv/.kernels
	$(BIN)/python benchmarks/run.py $(JOBS)

sweep: .venv/.with-bench .venv/.kernels
	$(BIN)/python benchmarks/sweep.py $(ONLY)

reference: .venv/.with-test
	$(BIN)/python tests/reference_page.py > docs/reference.md

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.$(if $(filter nothing,$*),,[$*])'
	@touch $@

# Numba keeps compiled code until its own file changes, and would miss a change in a file that it calls.
.venv/.kernels: $(SOURCES) | $(BIN)/python
	@find fsql udfs -name '*.nb[ic]' -delete
	@touch $@
