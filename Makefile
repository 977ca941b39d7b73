PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PROTO_OUT ?= proto

.PHONY: demo test bench lint proto docs

demo: $(VENV)/.has-run
	$(BIN)/fedpca demo

test: $(VENV)/.has-test
	$(BIN)/pytest -n 2

# BENCH narrows the run, as in: make bench BENCH="dense study --size small usual"
bench: $(VENV)/.has-bench
	$(BIN)/python -m benchmarks $(BENCH)

lint: $(VENV)/.has-test $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/buf lint proto

proto: $(VENV)/.has-lint
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/python -m grpc_tools.protoc -I proto \
		$(foreach plugin,python grpc_python mypy mypy_grpc,--$(plugin)_out=$(PROTO_OUT)) \
		proto/fedpca_proto/v1/*.proto

docs: $(VENV)/.has-run
	$(BIN)/python tests/support/protocol_page.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-run: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
