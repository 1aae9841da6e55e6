PYTHON ?= python3
BIN := .venv/bin

.PHONY: reproduce test lab bench lint notebooks

reproduce: .venv/ready  ## Run the series at full size, into build/, and print the paper's table
	$(BIN)/python scripts/book.py site
	$(BIN)/python -m dlclock_helpers.paper

test: .venv/ready  ## The unit tests, and every notebook at a reduced prime
	$(BIN)/pytest --nbmake -n auto --maxprocesses 4 --dist worksteal

lab: .venv/ready
	$(BIN)/jupyter lab notebooks

bench: .venv/ready
	$(BIN)/python benchmarks/training.py
	$(BIN)/python benchmarks/analysis.py

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

notebooks: .venv/ready  ## Rewrite the committed notebooks from notebooks/src (needs Chromium)
	$(BIN)/python scripts/book.py refresh

# torch goes first, so that pip keeps a CPU build if it is pointed at one.
.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.13.0
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
