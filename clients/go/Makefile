.PHONY: build setup lint test test-install run-test run-test-install

build: build/driver build/tests

setup:
	@../../scripts/setup.sh go compiler

build/driver: go.mod go.sum $(wildcard *.go internal/driver/*.go) | setup
	go build -race -buildvcs=false -o $@ ./internal/driver
	@touch $@

build/tests: go.mod go.sum $(wildcard *.go) | setup
	go test -race -c -o $@
	@touch $@

lint: setup
	diff=$$(gofmt -d .) && printf %s "$$diff" && test -z "$$diff"
	go vet ./...

# Each of these has a server of its own, with a fresh build of the module.
test:
	@../../scripts/with-server.sh $(MAKE) run-test

test-install:
	@../../scripts/with-server.sh $(MAKE) run-test-install

run-test: build/tests
	build/tests -test.timeout 5m

run-test-install: setup
	./install-test
