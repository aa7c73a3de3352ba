PYTHON ?= python3
# For a second Python, give these on the command line. The site goes to $(OUTPUT)/_build/html.
export VENV := .venv
OUTPUT := .
BIN := $(VENV)/bin
READY := $(VENV)/ready
CHAPTERS ?= $(wildcard book/*.ipynb book/*/*.ipynb)

# Jupyter finds its kernel and its subcommands on PATH.
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: book test check-site check-install check-downloads pdf bench lab refresh clean

book: $(READY)
	$(BIN)/jupyter-book build --all --warningiserror --keep-going --nitpick --path-output $(OUTPUT) .

test: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

check-site: $(READY)
	$(BIN)/python tools/check_site.py _build/html
	$(BIN)/pytest --quiet --import-mode=prepend tools/test_check_site.py

check-install: $(READY)
	tools/check_install.sh

check-downloads: $(READY)
	tools/check_downloads.sh

pdf: $(READY)
	$(BIN)/python tools/build_pdf.py

bench: $(READY)
	$(BIN)/uv pip install --quiet --python $(BIN)/python --requirement requirements.txt --editable ".[bench]"
	$(BIN)/python benchmarks/run.py

lab: $(READY)
	$(BIN)/jupyter lab --ServerApp.root_dir=. --FileContentsManager.preferred_dir=book

refresh: $(READY)
	$(BIN)/jupyter nbconvert --to notebook --execute --inplace --coalesce-streams \
		--ExecutePreprocessor.record_timing=False $(CHAPTERS)

clean:
	rm -rf _build

$(READY): requirements.txt pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet $(shell grep '^uv==' requirements.txt)
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --requirement requirements.txt
	touch $@
