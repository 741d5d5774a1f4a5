BIN := node_modules/.bin
INSTALLED := node_modules/.package-lock.json
# test/matrix names a project that has other releases of the Redis libraries.
PROJECT := .

.PHONY: build setup lint test test-install test-matrix run-test run-test-install run-test-matrix pack

build: build/driver.mjs

setup:
	@../../scripts/setup.sh node

$(INSTALLED): package.json package-lock.json | setup
	npm ci --no-audit --no-fund

dist/index.js: $(INSTALLED) tsconfig.json $(wildcard src/*.ts)
	rm -rf dist
	$(BIN)/tsc

build/driver.mjs: dist/index.js test/tsconfig.json $(wildcard test/*.mts)
	rm -rf build
	$(BIN)/tsc -p test

lint: dist/index.js
	$(BIN)/biome ci --error-on-warnings
	$(BIN)/tsc --noEmit
	$(BIN)/tsc --noEmit -p test

# Each of these has a server of its own, with a fresh build of the module.
test:
	@../../scripts/with-server.sh $(MAKE) run-test

test-install:
	@../../scripts/with-server.sh $(MAKE) run-test-install

test-matrix:
	@../../scripts/with-server.sh $(MAKE) run-test-matrix

run-test: build
	node --expose-gc --test --test-reporter=spec --test-concurrency=1 --test-timeout=120000 \
	  $(PROJECT)/build/*.test.mjs

run-test-install: dist/index.js
	test/install/run

run-test-matrix: build
	test/matrix

pack: dist/index.js
	npm pack
