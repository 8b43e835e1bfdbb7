# Each target does its own set-up, from nothing but Python 3.11+ and make.
PYTHON ?= python3
VENV ?= .venv
# Test processes, or 0 to run the tests serially. Many tests wait, so there is one more than CPUs.
WORKERS ?= $(shell $(PYTHON) -c 'import os; print(os.cpu_count() + 1)')
BIN := $(VENV)/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python
# Without bytecode, each process that a test starts would compile the whole package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo notebook service test lint installs docs benchmark

demo: $(VENV)/.demo
	@$(BIN)/react-agent ask "What is 25 * 4 + 10?"

notebook: $(VENV)/.notebook
	$(BIN)/jupyter lab notebooks/01_first_chat.ipynb --ServerApp.root_dir=. $(ARGS)

service: $(VENV)/.service
	$(BIN)/python -m examples.support_service

test: $(VENV)/.dev
	$(BIN)/pytest --numprocesses=$(WORKERS) --maxprocesses=8 --dist=worksteal $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

installs: $(VENV)/.dev
	$(BIN)/pytest tests/installs/check.py --numprocesses=$(WORKERS) --maxprocesses=2 $(ARGS)

docs: $(VENV)/.dev
	$(BIN)/mkdocs build --strict

benchmark: $(VENV)/.dev
	@$(BIN)/python -m benchmarks.peers $(ARGS)

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv

$(VENV)/.demo: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable '.[local]'
	@touch $@

$(VENV)/.notebook: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable '.[local,notebook,python,mcp,community]' jupyterlab
	@touch $@

$(VENV)/.service: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable '.[local]' 'fastapi>=0.135' uvicorn
	@touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable . --all-extras --requirements pyproject.toml --group dev
	@touch $@
