#!/usr/bin/env bash
# Makes sure that the named needs are met. On Debian and Ubuntu it installs what is missing;
# elsewhere it says what to install.
set -euo pipefail

missing=()
to_unpack=()
target=${CARGO_TARGET_DIR:-$(dirname "$0")/../target}
unpacked=$target/unpacked

# Usage: need PACKAGE CHECK...
need() {
  "${@:2}" >/dev/null 2>&1 || missing+=("$1")
}

# Installing these packages would start a service, so they are only unpacked.
need_unpacked() {
  PATH=$PATH:$unpacked/usr/bin command -v "$1" >/dev/null || to_unpack+=("$1")
}

unpack() {
  local package=$1
  [ "$package" != etcd ] || package=etcd-server
  # Before Debian 13, promtool is a part of the package prometheus.
  if [ "$package" = promtool ] && ! apt-cache show promtool 2>/dev/null | grep '^Package' >/dev/null; then
    package=prometheus
  fi
  echo "Unpacking $package in $unpacked" >&2
  mkdir -p "$unpacked"
  (cd "$unpacked" && apt-get download -qq "$package" && dpkg-deb --extract "$package"_*.deb . &&
    rm "$package"_*.deb)
}

has_libclang() {
  [ -n "${LIBCLANG_PATH:-}" ] || [ "$(uname)" = Darwin ] ||
    compgen -G '/usr/lib/llvm-*/lib/clang/*/include/stddef.h' >/dev/null ||
    compgen -G '/usr/lib*/libclang.so*' >/dev/null
}

for name in "$@"; do
  case $name in
    compiler)
      need build-essential command -v cc
      need libclang-dev has_libclang
      ;;
    server)
      server=${REDIS_SERVER:-redis-server}
      if [ "$server" = redis-server ]; then
        need redis-server command -v redis-server
      elif ! command -v "$server" >/dev/null; then
        echo "REDIS_SERVER is '$server', which is not a program." >&2
        exit 1
      fi
      ;;
    python) need python3-venv python3 -c 'import ensurepip' ;;
    node)
      need nodejs command -v node
      need npm command -v npm
      ;;
    go) need golang-go command -v go ;;
    java)
      need default-jdk-headless javac --release 17 -version
      need maven command -v mvn
      ;;
    partitions)
      # Only root on Linux can make them. For anyone else the fault suite skips them.
      if [ "$(uname)" = Linux ] && [ "$(id -u)" = 0 ]; then
        need iproute2 command -v ip
        need nftables command -v nft
      fi
      ;;
    prometheus)
      need_unpacked prometheus
      need_unpacked promtool
      need_unpacked prometheus-redis-exporter
      ;;
    etcd) need_unpacked etcd ;;
    systemd) [ "$(uname)" != Linux ] || need systemd command -v systemd-analyze ;;
    ps) need procps command -v ps ;;
    redis-cli) need redis-tools command -v redis-cli ;;
    *) need "$name" command -v "$name" ;;
  esac
done

[ $((${#missing[@]} + ${#to_unpack[@]})) -gt 0 ] || exit 0

if ! command -v apt-get >/dev/null; then
  echo "Please install these (the names are Debian's), then try again:" \
    ${missing[@]+"${missing[@]}"} ${to_unpack[@]+"${to_unpack[@]}"} >&2
  exit 1
fi

as_root=(env DEBIAN_FRONTEND=noninteractive)
[ "$(id -u)" = 0 ] || as_root=(sudo "${as_root[@]}")
"${as_root[@]}" apt-get update -qq >&2
if [ ${#missing[@]} -gt 0 ]; then
  echo "Installing with apt-get: ${missing[*]}" >&2
  "${as_root[@]}" apt-get install -qq --yes --no-install-recommends "${missing[@]}" >&2
fi
for program in "${to_unpack[@]}"; do
  [ -x "$unpacked/usr/bin/$program" ] || unpack "$program"
done
