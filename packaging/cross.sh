#!/usr/bin/env bash
# Builds the module and the command for Linux on each CPU, against an old glibc.
# The files land in FOLDER/CPU-unknown-linux-gnu/release, and the tools in FOLDER/tools.
set -euo pipefail

if [ $# -lt 3 ]; then
  echo "usage: $0 FOLDER GLIBC CPU..." >&2
  exit 64
fi
if [ "$(uname)" != Linux ]; then
  echo "The packages can only be built on Linux." >&2
  exit 1
fi
folder=$(realpath -m "$1") glibc=$2 cpus=("${@:3}")
tools=$folder/tools
cd "$(dirname "$0")/.."

# conda-forge has Rust, the C compilers and an old glibc for both CPUs, and needs no root.
rust=1.94
packages=("rust=$rust")
for cpu in x86_64 aarch64; do
  platform=linux-${cpu#x86_}
  packages+=("rust-std-$cpu-unknown-linux-gnu=$rust" "gcc_impl_$platform=14" "sysroot_$platform=$glibc")
done
if [ "$(cat "$tools/.installed" 2>/dev/null)" != "${packages[*]}" ]; then
  if ! command -v micromamba >/dev/null; then
    echo "Fetching the compilers needs micromamba: https://mamba.readthedocs.io" >&2
    exit 1
  fi
  echo "Installing Rust $rust and C compilers from conda-forge in $tools" >&2
  rm -rf "$tools"
  micromamba create --quiet --yes --prefix "$tools" --override-channels --channel conda-forge \
    "${packages[@]}" >&2
  # These compilers would make each file look for its libraries in the tools' folder first.
  sed -i 's/%{!static:-rpath [^}]*}//' "$tools"/lib/gcc/*/*/specs
  echo "${packages[*]}" >"$tools/.installed"
fi

targets=()
for cpu in "${cpus[@]}"; do
  targets+=(--target "$cpu-unknown-linux-gnu")
  name=${cpu}_unknown_linux_gnu compiler=$cpu-conda-linux-gnu
  export "CARGO_TARGET_${name^^}_LINKER=$compiler-gcc" "CC_$name=$compiler-gcc" \
    "AR_$name=$compiler-ar" "BINDGEN_EXTRA_CLANG_ARGS_$name=--sysroot='$tools/$compiler/sysroot'"
done

# This replaces the user's flags, which could tie the files to this machine's CPU.
# It also keeps this machine's paths out of panic messages.
export CARGO_ENCODED_RUSTFLAGS="--remap-path-prefix=${CARGO_HOME:-$HOME/.cargo}=cargo"
unset CFLAGS
export PATH=$tools/bin:$PATH

# One at a time, so that the command's features do not reach the module's dependencies.
for package in dlock dlock-client; do
  cargo build --release --locked --target-dir "$folder" "${targets[@]}" -p $package
done
