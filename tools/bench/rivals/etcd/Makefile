# The load program for the benchmark's `etcd` section.
ROOT = ../../../..
OUT ?= $(ROOT)/target/rivals/etcd-load
export CGO_ENABLED = 0

.PHONY: build lint

build:
	@$(ROOT)/scripts/setup.sh go
	go build -buildvcs=false -o "$(OUT)" .

lint:
	@$(ROOT)/scripts/setup.sh go
	diff=$$(gofmt -d .) && printf %s "$$diff" && test -z "$$diff"
	go vet ./...
