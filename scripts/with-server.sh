#!/bin/sh
# Runs a command beside a throwaway server with a fresh build of the module. DLOCK_TEST_PORT has
# its port.
exec "${CARGO:-cargo}" run --quiet --locked --manifest-path "$(dirname "$0")/../Cargo.toml" \
  -p dlock-harness -- "$@"
