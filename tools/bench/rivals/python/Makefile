PACKAGE := ../../../../clients/python
BIN := ../../../../target/venv/bin

.PHONY: build lint

# The package's environment has redis-py and the linters too.
build:
	@$(MAKE) --no-print-directory -C $(PACKAGE) build

lint: build
	$(BIN)/ruff format --config $(PACKAGE)/pyproject.toml --check load.py
	$(BIN)/ruff check --config $(PACKAGE)/pyproject.toml load.py
	$(BIN)/mypy --strict load.py
