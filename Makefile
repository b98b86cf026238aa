# Each target installs what it needs into .venv, at the versions in constraints.txt.
PYTHON ?= python3
BIN := .venv/bin
TOOLS := $(CURDIR)/.tools
# `make bench DATA=folder` adds the benchmarks that read public files; docs/benchmarks.md lists them.
DATA ?=

.PHONY: demo test test-full lint bench constraints clean

demo: .venv/has-demo
	$(BIN)/streamrec demo

test: .venv/has-test
	$(BIN)/python -m pytest -q -n 2

# The quick tests on a second Python, then the slow ones. It needs micromamba and apt.
test-full: .venv/has-test $(TOOLS)/has-programs $(TOOLS)/has-promtool $(TOOLS)/has-python
	command -v chromium || command -v chromium-browser || (apt-get update -q && apt-get install -qy chromium)
	$(TOOLS)/python/bin/python -m pytest -q -n 2
	PATH="$$PATH:$(TOOLS)/programs/bin:$(TOOLS)/prometheus/usr/bin" \
		STREAMREC_OTHER_PYTHON=$(TOOLS)/python/bin/python \
		$(BIN)/python -m pytest -q -m slow

lint: .venv/has-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/has-bench
	$(BIN)/python -m benchmarks $(if $(DATA),--data $(DATA))

constraints: .venv/has-test
	$(BIN)/uv pip compile -q --universal --python-version 3.11 --all-extras --no-header --no-annotate \
		pyproject.toml -o constraints.txt

clean:
	rm -rf .venv .tools build *.egg-info

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install -q -c constraints.txt -e ".[$*]"
	touch $@

$(TOOLS)/has-programs:
	micromamba create -qy -p $(TOOLS)/programs -c conda-forge docker-compose kustomize postgresql seaweedfs
	touch $@

# Unpacked and not installed, since Debian's package would start a server.
$(TOOLS)/has-promtool:
	mkdir -p $(TOOLS)
	command -v promtool || (cd $(TOOLS) && apt-get update -q && apt-get download -q prometheus \
		&& dpkg -x prometheus_*.deb prometheus)
	touch $@

$(TOOLS)/has-python: pyproject.toml constraints.txt
	micromamba create -qy -p $(TOOLS)/python -c conda-forge python=3.13 pip
	$(TOOLS)/python/bin/python -m pip install -q -c constraints.txt -e ".[test]"
	touch $@
