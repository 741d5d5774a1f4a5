ROOT = ../../../..
export CGO_ENABLED = 0

.PHONY: build lint

build:
	@$(ROOT)/scripts/setup.sh go
	go build -buildvcs=false -o $(ROOT)/target/rivals/go-load .

lint:
	@$(ROOT)/scripts/setup.sh go
	diff=$$(gofmt -d .) && printf %s "$$diff" && test -z "$$diff"
	go vet ./...
