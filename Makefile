# Each target installs what it needs into .venv, at the versions in constraints.txt.
PYTHON ?= python3
BIN := .venv/bin
TOOLS := $(CURDIR)/.tools
# `make bench DATA=folder` adds the benchmarks that read public files; benchmarks/logs.py names them.
DATA ?=

.PHONY: demo test test-full slow-fitting slow-serving slow-inputs test-lowest test-bounds lint bench peers constraints clean

demo: .venv/has-demo
	$(BIN)/streamrec demo

test: .venv/has-test
	$(BIN)/python -m pytest -q -n 2

# The quick tests on a second Python; then, two at a time, the slow ones, some at the lowest versions and
# some with bounds checks. It needs micromamba and apt.
test-full: .venv/has-test $(addprefix $(TOOLS)/has-,programs promtool python lowest)
	command -v chromium || command -v chromium-browser || (apt-get update -q && apt-get install -qy chromium)
	command -v firefox-esr || command -v firefox || (apt-get update -q && apt-get install -qy firefox-esr)
	command -v ip || [ $$(uname) != Linux ] || (apt-get update -q && apt-get install -qy iproute2)
	$(TOOLS)/python/bin/python -m pytest -q -n 2
	$(MAKE) -j 2 slow-fitting slow-serving slow-inputs test-bounds test-lowest

SERVING := tests/serving tests/storage tests/watching tests/test_docs.py tests/test_install.py
INPUTS := tests/fuzzing tests/orders tests/reading tests/shelf_report
SLOW := PATH="$$PATH:$(TOOLS)/programs/bin:$(TOOLS)/prometheus/usr/bin" \
	STREAMREC_OTHER_PYTHON=$(TOOLS)/python/bin/python $(BIN)/python -m pytest -q -m slow
slow-fitting:
	$(SLOW) $(addprefix --ignore=,$(SERVING) $(INPUTS))
slow-serving:
	$(SLOW) $(SERVING)
slow-inputs:
	$(SLOW) $(INPUTS)

# Each dependency at its floor in pyproject.toml. These tests reach every one of them.
LOWEST := $(addprefix tests/,$(addsuffix .py,\
	jit/test_cache cli/test_commands cluster/test_progress settings/test_settings storage/test_fixture \
	storage/test_objects storage/test_s3_conflicts reading/test_formats reading/test_nesting reading/test_queries \
	reading/test_databases rows/test_rows rows/test_times forest/test_estimators evaluation/test_river_ranker \
	evaluation/test_displays serving/test_http serving/test_export watching/test_kafka))
test-lowest: $(TOOLS)/has-lowest
	STREAMREC_CACHE=$(TOOLS)/lowest/kernels $(TOOLS)/lowest/bin/python -m pytest -q $(LOWEST)

# The kernels' tests, against their twins among them, with every index checked. All kernels compile anew.
BOUNDS := $(addprefix tests/,jit features ranking forest reranking search lists \
	ingestion/test_properties.py orders/test_stories.py evaluation/test_metrics.py)
test-bounds: .venv/has-test
	NUMBA_BOUNDSCHECK=1 $(BIN)/python -m pytest -q $(BOUNDS)

lint: .venv/has-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/has-bench
	$(BIN)/python -m benchmarks $(if $(DATA),--data $(DATA))

# Other libraries' quality. `PEERS="fashion --peer SASRec"` asks for the slow one.
peers: $(TOOLS)/has-peers
	$(TOOLS)/peers/bin/python -m benchmarks.peers $(if $(DATA),--data $(DATA)) $(PEERS)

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

$(TOOLS)/has-peers: benchmarks/peers/requirements.txt
	$(PYTHON) -m venv $(TOOLS)/peers
	$(TOOLS)/peers/bin/python -m pip install -q -r $<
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

$(TOOLS)/has-lowest: pyproject.toml | .venv/has-test
	$(BIN)/uv venv -q --clear --python $(BIN)/python $(TOOLS)/lowest
	$(BIN)/uv pip compile -q --python $(BIN)/python --resolution lowest-direct pyproject.toml \
		$(addprefix --extra ,delta kafka postgres sqlite) | grep == > $(TOOLS)/lowest/floors.txt
	$(BIN)/uv pip install -q --python $(TOOLS)/lowest -r $(TOOLS)/lowest/floors.txt -e . \
		axe-playwright-python boto3 httpx hypothesis nbclient openpyxl playwright pytest
	touch $@

$(TOOLS)/has-python: pyproject.toml constraints.txt
	micromamba create -qy -p $(TOOLS)/python -c conda-forge python=3.13 pip
	$(TOOLS)/python/bin/python -m pip install -q -c constraints.txt -e ".[test]"
	touch $@
