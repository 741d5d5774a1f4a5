#!/usr/bin/env bash
# Installs or packs the module and the command that are in the folder BUILT.
# Files for another CPU cannot run here, so DLOCK_NATIVE names a dlock command that can.
set -euo pipefail
umask 022
root=$(dirname "$0")/..
module=libdlock.so
[ "$(uname)" != Darwin ] || module=libdlock.dylib

# Usage: configuration MODULE. Prints redis.conf, with its loadmodule line pointing at MODULE.
configuration() {
  local escaped
  escaped=$(printf %s "$1" | sed 's/["\\]/\\&/g')
  LINE="loadmodule \"$escaped\"" awk '/^loadmodule / { $0 = ENVIRON["LINE"] } 1' "$root/redis.conf"
}

# Usage: generate man|bash|zsh|fish FILE
generate() {
  mkdir -p "${2%/*}"
  "$native" generate "$1" >"$2"
}

version() { "$native" --version | cut -d ' ' -f 2; }

# Usage: checksum FILE. Writes FILE.sha256, and prints the path of FILE.
checksum() {
  (cd "${1%/*}" && sha256sum "${1##*/}") >"$1.sha256"
  echo "$1"
}

# Usage: lay_out PLACE ZSH_FOLDER. Writes what an installation and a .deb have in common.
lay_out() {
  mkdir -p "$1/bin" "$1/lib/dlock"
  # install replaces a file rather than writing into it, which would crash a server that uses it.
  install -m 755 "$built/dlock" "$1/bin/dlock"
  install -m 755 "$built/$module" "$1/lib/dlock/$module"
  generate man "$1/share/man/man1/dlock.1"
  generate bash "$1/share/bash-completion/completions/dlock"
  generate zsh "$1/share/zsh/$2/_dlock"
  generate fish "$1/share/fish/vendor_completions.d/dlock.fish"
}

install_under() {
  local prefix=${1%/} stage=${2:-}
  if [[ $1 != /* ]]; then
    echo "PREFIX must be an absolute path, as redis.conf will name the module by it." >&2
    exit 64
  fi
  local place=$stage$prefix
  lay_out "$place" site-functions
  mkdir -p "$place/share/dlock"
  install -m 644 "$root/LICENSE" "$place/share/dlock/LICENSE"
  configuration "$prefix/lib/dlock/$module" >"$place/share/dlock/redis.conf"
  printf 'Installed %s\n' "$place"/{bin/dlock,"lib/dlock/$module",share/dlock/{redis.conf,LICENSE}}
  echo "Installed the man page and the shell completions in $place/share"
}

pack_tarball() {
  local out=$1 cpu=$2 name
  name=dlock-$(version)-$(uname -s | tr '[:upper:]' '[:lower:]')-$cpu
  local tree=$work/$name
  mkdir -p "$tree" "$out"
  install -m 755 "$built/dlock" "$built/$module" "$tree"
  install -m 644 "$root/LICENSE" "$tree"
  configuration "./$module" >"$tree/redis.conf"
  generate man "$tree/dlock.1"
  generate bash "$tree/completions/dlock.bash"
  generate zsh "$tree/completions/_dlock"
  generate fish "$tree/completions/dlock.fish"
  (cd "$tree" && sha256sum dlock "$module" redis.conf LICENSE dlock.1 completions/* >SHA256SUMS)
  tar -czf "$out/$name.tar.gz" --owner=0 --group=0 -C "$work" "$name"
  checksum "$out/$name.tar.gz"
}

pack_deb() {
  local out=$1 cpu=$2 glibc=$3 tree=$work/deb version architecture
  case $cpu in
    x86_64) architecture=amd64 ;;
    aarch64) architecture=arm64 ;;
    *) usage ;;
  esac
  # Debian sorts 1.0~rc1 before 1.0, as Cargo does with 1.0-rc1.
  version=$(version | tr - '~')
  # Debian's unit for redis-server lets it load code only from /usr/lib and /lib.
  lay_out "$tree/usr" vendor-completions
  gzip -9n "$tree/usr/share/man/man1/dlock.1"
  install -D -m 644 "$root/LICENSE" "$tree/usr/share/doc/dlock/copyright"
  install -D -m 755 "$root/packaging/debian/prerm" "$tree/DEBIAN/prerm"
  (cd "$tree" && find usr -type f -exec md5sum {} + | sort -k 2 >DEBIAN/md5sums)
  sed -e "s/@VERSION@/$version/; s/@ARCHITECTURE@/$architecture/; s/@GLIBC@/$glibc/" \
    -e "s/@SIZE@/$(du -sk --apparent-size "$tree/usr" | cut -f 1)/" \
    "$root/packaging/debian/control" >"$tree/DEBIAN/control"
  mkdir -p "$out"
  local file=$out/dlock_${version}_$architecture.deb
  # Ubuntu's default is zstd, which Debian 11 cannot unpack.
  dpkg-deb --root-owner-group -Zxz --build "$tree" "$file" >/dev/null
  checksum "$file"
}

usage() {
  echo "usage: $0 install BUILT PREFIX [DESTDIR]" >&2
  echo "       [DLOCK_NATIVE=dlock] $0 tarball BUILT FOLDER [CPU] | deb BUILT FOLDER CPU GLIBC" >&2
  exit 64
}

built=${2:-}
native=${DLOCK_NATIVE:-$built/dlock}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
case ${1:-}:$# in
  install:3 | install:4) install_under "${@:3}" ;;
  tarball:3 | tarball:4) pack_tarball "$3" "${4:-$(uname -m)}" ;;
  deb:5) pack_deb "${@:3}" ;;
  *) usage ;;
esac
