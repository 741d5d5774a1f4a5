#!/usr/bin/env bash
# Runs cargo-nextest, after installing it under target/nextest-tool if this machine has none.
set -euo pipefail
prefix=$(cd "$(dirname "$0")/.." && pwd)/target/nextest-tool
export PATH=$PATH:$prefix/bin

if ! command -v cargo-nextest >/dev/null; then
  echo "Installing cargo-nextest in $prefix" >&2
  # Compiling it takes minutes, so a built one is tried first. 0.9.114 still builds with Rust 1.88.
  if ! { command -v micromamba >/dev/null && micromamba create --quiet --yes --prefix "$prefix" \
    --override-channels --channel conda-forge 'cargo-nextest>=0.9.114'; }; then
    "${CARGO:-cargo}" install --locked --debug --root "$prefix" --version 0.9.114 cargo-nextest
  fi >&2
fi
exec cargo-nextest nextest "$@"
