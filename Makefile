# Each target makes the virtual environment first, if it is missing or out of date.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/installed

.PHONY: app book pdf test test-fast lint lock clean

book: $(INSTALLED)
	$(BIN)/analysis-book build

app: $(INSTALLED)
	$(BIN)/analysis-book app

pdf: $(INSTALLED)
	$(BIN)/analysis-book build --pdf

# Unit tests, doctests, nbval, and a strict build from the wheel that is then tried in a browser.
test: lint
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 -ra

# Under a minute: no notebooks, subprocesses, browsers or long simulations.
test-fast: $(INSTALLED)
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 -q -m "not slow"

lint: $(INSTALLED)
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/lint-imports
	$(BIN)/mypy

# Needs uv. Existing pins stay, unless ARGS=--upgrade.
lock:
	uv pip compile pyproject.toml --extra test --universal --python-version 3.11 \
		--no-annotate --custom-compile-command "make lock" --output-file requirements.txt $(ARGS)

clean:
	rm -rf _build

$(INSTALLED): requirements.txt pyproject.toml
	$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: make PYTHON=...")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --requirement requirements.txt --editable .
	touch $@
