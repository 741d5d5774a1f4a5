VENV := ../../target/venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
# The examples share the environment, and so the pins of redis-py and the linters.
PINS := requirements-dev.txt ../../examples/requirements.txt ../../examples/requirements-lint.txt
INSTALLED := $(VENV)/dlock-python.installed

.PHONY: build lint test test-install test-matrix run-test run-test-install run-test-matrix

# A copy of the inputs is kept, so that there is nothing to do until one changes.
build:
	@if ! { [ -x $(BIN)/python ] && cat pyproject.toml $(PINS) | cmp -s - $(INSTALLED); }; then \
	  ../../scripts/setup.sh python && \
	  { [ -x $(BIN)/python ] || python3 -m venv --clear $(VENV); } && \
	  $(PIP) $(addprefix --requirement ,$(PINS)) && \
	  $(PIP) --no-build-isolation --no-deps --editable . && \
	  cat pyproject.toml $(PINS) >$(INSTALLED); \
	fi

lint: build
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy

# Each of these has a server of its own, with a fresh build of the module.
test:
	@../../scripts/with-server.sh $(MAKE) run-test

test-install:
	@../../scripts/with-server.sh $(MAKE) run-test-install

test-matrix:
	@../../scripts/with-server.sh $(MAKE) run-test-matrix

run-test: build
	$(BIN)/python -m pytest --quiet

run-test-install: build
	tests/install.sh

run-test-matrix: build
	tests/matrix.sh
