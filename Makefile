PYTHON ?= python3
BIN := .venv/bin
# The release of torch that raysurv is tested and measured with.
TORCH ?= torch==2.13.0

.PHONY: setup demo test lint

setup: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "$(TORCH)" --editable ".[dev]"
	touch $@

demo: setup
	$(BIN)/raysurv example breast demo
	$(BIN)/raysurv run demo/study.yaml --out demo/run

test: setup
	$(BIN)/pytest

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
