CLIENT := ../../../../clients/node
BIN := $(CLIENT)/node_modules/.bin

.PHONY: build client lint

build: client node_modules/.package-lock.json

client:
	@$(MAKE) --no-print-directory -C $(CLIENT) dist/index.js

node_modules/.package-lock.json: package-lock.json | client
	npm ci --ignore-scripts --no-audit --no-fund

lint: build
	$(BIN)/biome ci --error-on-warnings --indent-style=space --line-width=100 load.js
	$(BIN)/tsc
