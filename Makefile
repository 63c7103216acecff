PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: install demo test test-slow lint

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml $(wildcard stan/*.stan stan/functions/*.stan buildtools/*.py)
	@echo "Installing stanmi into $(VENV). A first build fetches CmdStan and a compiler, and takes minutes."
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/python vignettes/dcm_invariance.py $(ARGS)

test: install
	$(BIN)/python -m pytest --numprocesses 2 $(ARGS)

test-slow: install
	$(BIN)/python -m pytest -m slow $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
