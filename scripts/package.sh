#!/usr/bin/env bash
# Installs or packs the module and the command that are in the folder BUILT.
set -euo pipefail
root=$(dirname "$0")/..
module=libdlock.so
[ "$(uname)" != Darwin ] || module=libdlock.dylib

# Usage: configuration MODULE. Prints redis.conf, with its loadmodule line pointing at MODULE.
configuration() {
  local escaped
  escaped=$(printf %s "$1" | sed 's/["\\]/\\&/g')
  LINE="loadmodule \"$escaped\"" awk '/^loadmodule / { $0 = ENVIRON["LINE"] } 1' "$root/redis.conf"
}

install_under() {
  local built=$1 prefix=${2%/} stage=${3:-}
  if [[ $2 != /* ]]; then
    echo "PREFIX must be an absolute path, as redis.conf will name the module by it." >&2
    exit 64
  fi
  local place=$stage$prefix
  umask 022
  mkdir -p "$place/bin" "$place/lib/dlock" "$place/share/dlock"
  # install replaces a file rather than writing into it, which would crash a server that uses it.
  install -m 755 "$built/dlock" "$place/bin/dlock"
  install -m 755 "$built/$module" "$place/lib/dlock/$module"
  install -m 644 "$root/LICENSE" "$place/share/dlock/LICENSE"
  configuration "$prefix/lib/dlock/$module" >"$place/share/dlock/redis.conf"
  printf 'Installed %s\n' "$place"/{bin/dlock,"lib/dlock/$module",share/dlock/{redis.conf,LICENSE}}
}

pack_into() {
  local built=$1 out=$2 version name
  version=$("$built/dlock" --version)
  name=dlock-${version#dlock }-$(uname -s | tr '[:upper:]' '[:lower:]')-$(uname -m)
  rm -rf "${out:?}/$name"
  mkdir -p "$out/$name"
  install -m 755 "$built/dlock" "$built/$module" "$out/$name"
  install -m 644 "$root/LICENSE" "$out/$name"
  configuration "./$module" >"$out/$name/redis.conf"
  (cd "$out/$name" && sha256sum dlock "$module" redis.conf LICENSE >SHA256SUMS)
  tar -czf "$out/$name.tar.gz" --owner=0 --group=0 -C "$out" "$name"
  rm -r "${out:?}/$name"
  (cd "$out" && sha256sum "$name.tar.gz" >"$name.tar.gz.sha256")
  echo "$out/$name.tar.gz"
}

case ${1:-}:$# in
  install:3 | install:4) install_under "${@:2}" ;;
  dist:3) pack_into "${@:2}" ;;
  *)
    echo "usage: $0 install BUILT PREFIX [DESTDIR] | dist BUILT FOLDER" >&2
    exit 64
    ;;
esac
