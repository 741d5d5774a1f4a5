# `make help` lists the targets. REDIS_SERVER=path picks the server binary.
export REDIS_SERVER ?= redis-server
CARGO ?= cargo
PREFIX ?= /usr/local
BUILT = $(or $(CARGO_TARGET_DIR),target)
NEXTEST = scripts/nextest.sh run --locked --workspace
CLIENTS = client-java client-python client-node client-go
for_each_client = set -e; for language in java python node go; do $(MAKE) -C clients/$$language $(1); done

.DEFAULT_GOAL := help
.PHONY: help setup module command build install dist test-dist demo run check test test-install test-matrix test-ranges \
  test-libraries test-programs $(CLIENTS) spring-example test-examples check-build test-build \
  test-release test-refusal memcheck simulate fuzz bench faults lint lint-clients lint-examples lint-rivals

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-14s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

setup:
	@scripts/setup.sh compiler server

module:
	@scripts/setup.sh compiler
	$(CARGO) build --release --locked -p dlock

command:
	@scripts/setup.sh compiler
	$(CARGO) build --release --locked -p dlock-client

build: module command ## Build the module and the dlock command

install: build ## Install under PREFIX (/usr/local), staged in DESTDIR if that is set
	@packaging/package.sh install "$(BUILT)/release" "$(PREFIX)" "$(DESTDIR)"

dist: ## Pack tarballs and .debs for x86-64 and arm64 in target/dist
	@packaging/dist.sh "$(BUILT)"

test-dist: dist test-install ## Install and run all the packages, and build the image (needs root on x86-64 Debian)
	@packaging/test.sh "$(BUILT)"

demo: setup module ## Show the lock at work on a throwaway server
	@scripts/setup.sh redis-cli
	@scripts/demo.sh

run: setup module ## Run a server in the foreground with redis.conf
	$(REDIS_SERVER) redis.conf $(ARGS)

# The harness makes each of the next goals before it uses their files, so none is ever stale.
test-libraries:
	$(CARGO) build --release --locked -p dlock-clockshim -p dlock-neighbour

# With these targets, the dependencies have the same features as in the tests, and are built once.
test-programs:
	$(CARGO) build --locked --workspace --lib --bins --examples --features dlock/inject-panics

$(CLIENTS): client-%:
	@$(MAKE) -C clients/$* build

spring-example:
	@$(MAKE) -C clients/java example-jar

test-examples: client-python client-node
	@scripts/examples.sh python node go java

check-build: setup module test-libraries test-programs

test-build: check-build $(CLIENTS) spring-example test-examples
	@scripts/setup.sh ps redis-cli prometheus systemd

check: check-build ## Run the tests of the core and the module; ARGS filters them
	$(NEXTEST) -E 'package(dlock-core) | test(/^(locks|storage|failover)::/)' $(ARGS)

test: test-build ## Run every test, on servers that the tests start; ARGS filters them
	$(CARGO) test --locked --workspace --doc
	$(NEXTEST) $(ARGS)

test-install: setup ## Install the Java, Python, Node and Go packages in empty projects, and use them
	@$(call for_each_client,test-install)

test-release: setup module ## Check the data and the clients of each release (needs git history)
	@CARGO='$(CARGO)' tests/release/build "$(BUILT)/releases"
	DLOCK_RELEASES="$(abspath $(BUILT))/releases" $(CARGO) test --locked --test release

SUPPORTED = redis-7.0.12 redis-7.0 redis-7.2 redis-7.4 redis-8 valkey-9
REFUSED = redis-6.2 redis-7.0.0 redis-7.0.11
test-matrix: test-refusal test-ranges $(SUPPORTED:%=test-on-%) ## Run test and test-release on Redis 7.0.12 to 8 and on Valkey 9, and test-ranges

test-on-%:
	@set -e; server=$$(scripts/server.sh $*); $$server --version; \
	  $(MAKE) test test-release REDIS_SERVER=$$server

test-ranges: setup ## Test each client with the oldest and the newest of its Redis libraries
	@set -e; for language in java python node; do $(MAKE) -C clients/$$language test-matrix; done
	@$(MAKE) -C clients/go test-install

test-refusal: module ## Check that the module refuses servers below Redis 7.0.12
	@set -e; for name in $(REFUSED); do \
	  server=$$(scripts/server.sh $$name); echo "$$name must refuse the module:"; \
	  timeout 60 $$server --bind 127.0.0.1 --port 0 --save '' --unixsocket "$(BUILT)/old.sock" \
	    --loadmodule "$(BUILT)/release/libdlock.so" | grep 'DLOCK needs Redis 7.0.12'; \
	done

VALGRIND = valgrind -q --error-markers=VALGRIND-ERROR,VALGRIND-END --leak-check=full \
  --show-leak-kinds=definite --errors-for-leak-kinds=definite --child-silent-after-fork=yes \
  --read-inline-info=no --suppressions=$(CURDIR)/tests/valgrind.supp
# These send too many commands for valgrind's pace, or run other languages' clients.
TOO_SLOW = transfers:: an_aof_that_is_cut_anywhere kill_9_under_load a_thousand_dead_waiters \
  a_cycle_that_is_too_long autorenew_keeps_every_key the_watchdog_goes_on \
  scale:: depth_stops_at_a_million memory_comes_back no_policy_lets \
  eviction:: renamed_locks_leave
memcheck: check-build ## Run the server tests with every server under valgrind; ARGS filters them
	@scripts/setup.sh valgrind
	REDIS_WRAPPER='$(VALGRIND)' $(CARGO) test --locked --test servers -- $(TOO_SLOW:%=--skip %) \
	  $(or $(ARGS),locks:: storage:: failover::)

SIMULATED_FAULTS ?= 10000000
simulate: ## Run SIMULATED_FAULTS faults in virtual time, on all cores
	DLOCK_FAULTS=$(SIMULATED_FAULTS) $(CARGO) test --release --locked -p dlock-core --test group -- --nocapture

FUZZ_SECONDS ?= 600
fuzz: ## Fuzz the parsers for FUZZ_SECONDS each (needs a nightly Rust and cargo-fuzz)
	@set -e; for target in arguments records testaments; do \
	  $(CARGO) +nightly fuzz run --fuzz-dir tools/fuzz $$target -- -dict=tools/fuzz/words.dict -max_total_time=$(FUZZ_SECONDS); \
	done

bench: setup module ## Measure DLOCK beside other locks; ARGS=--help lists the options
	@scripts/setup.sh valgrind
	$(CARGO) run --release --locked -p dlock-bench -- $(ARGS)

faults: setup module test-libraries ## Inject faults under load and check the history: DURATION=23m SEED=n
	@scripts/setup.sh partitions
	$(if $(ARGS),,$(CARGO) test --locked --test servers -- failover::slow --ignored --test-threads 12)
	$(CARGO) run --release --locked -p dlock-faults -- \
	  $(if $(DURATION),--duration '$(DURATION)') $(if $(SEED),--seed '$(SEED)') $(ARGS)

lint: lint-clients lint-examples lint-rivals ## Check formatting and run the linters
	@scripts/setup.sh compiler shellcheck
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --workspace --all-targets -- -D warnings
	$(CARGO) clippy --locked --test release -- -D warnings
	$(CARGO) fmt --manifest-path tools/fuzz/Cargo.toml --check
	shellcheck scripts/*.sh packaging/*.sh packaging/tests/*.sh .ci/run examples/run tests/release/build \
	  packaging/debian/prerm deploy/docker/dlock-node clients/go/install-test clients/node/test/matrix

lint-clients: ## Lint and type-check the Java, Python, Node and Go packages
	@$(call for_each_client,lint)

lint-examples: ## Lint and type-check the examples
	@scripts/setup.sh go java
	@scripts/examples.sh python node java
	cd examples && ../target/venv/bin/ruff check && ../target/venv/bin/ruff format --check
	cd examples && ../target/venv/bin/mypy
	cd examples && node_modules/.bin/eslint --max-warnings 0 && node_modules/.bin/tsc
	cd examples/go && diff=$$(gofmt -d .) && printf %s "$$diff" && test -z "$$diff"
	cd examples/go && CGO_ENABLED=0 go vet ./...
	javac --release 17 -Xlint:all -Werror -cp 'target/examples/java/lib/*' \
	  -d target/examples/java/lint examples/java/*.java

lint-rivals: ## Lint the benchmark's programs in Java, Go, Node and Python
	@set -e; for folder in tools/bench/rivals/*/; do $(MAKE) -C $$folder lint; done
