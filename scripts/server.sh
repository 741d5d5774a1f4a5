#!/usr/bin/env bash
# Prints the path of a server binary, after installing it from conda-forge under target/servers.
set -euo pipefail
cd "$(dirname "$0")/.."

case ${1:-} in
  redis-[0-9]* | valkey-[0-9]*) program=${1%%-*}-server version=${1#*-} ;;
  postgresql)
    for program in /usr/lib/postgresql/*/bin/postgres; do
      [ ! -x "$program" ] || exec echo "$program"
    done
    program=postgres package=postgresql version=17
    ;;
  *)
    echo "usage: $0 redis-VERSION|valkey-VERSION|postgresql, such as redis-8" >&2
    exit 64
    ;;
esac

if [[ $("$program" --version 2>/dev/null) == *" v=$version"[.\ ]* ]]; then
  command -v "$program"
  exit
fi

prefix=$PWD/target/servers/$1
if [ ! -x "$prefix/bin/$program" ]; then
  if ! command -v micromamba >/dev/null; then
    echo "Fetching $1 needs micromamba: https://mamba.readthedocs.io" >&2
    exit 1
  fi
  echo "Installing $program $version from conda-forge in target/servers" >&2
  micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge \
    "${package:-$program}=$version" >&2
fi
echo "$prefix/bin/$program"
