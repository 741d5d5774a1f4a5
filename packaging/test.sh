#!/usr/bin/env bash
# Runs the checks in packaging/tests on the packages in TARGET/dist: all, or those that are named.
# Each has a folder and a network of its own, so the servers of this machine are left alone.
set -euo pipefail
TARGET=$(realpath "${1:?usage: $0 TARGET [CHECK...]}")
checks=("${@:2}")
[ $# -gt 1 ] || checks=(old-glibc arm64 deb compose image)
cd "$(dirname "$0")/.."

if [ "$(id -u):$(uname -m)" != 0:x86_64 ]; then
  echo "These checks need root on an x86-64 machine." >&2
  exit 1
fi
scripts/setup.sh mmdebstrap buildah cpio server redis-cli partitions
command -v qemu-system-aarch64 >/dev/null || scripts/setup.sh qemu-system-arm
command -v qemu-system-x86_64 >/dev/null || scripts/setup.sh qemu-system-x86
command -v mkfs.ext4 >/dev/null || scripts/setup.sh e2fsprogs

export TARGET CACHE=$TARGET/cross/test
mkdir -p "$CACHE"

# Usage: debian NAME OPTION...
debian() {
  [ ! -e "$CACHE/$1.tar" ] || return 0
  echo "Fetching Debian 12 with redis-server into $CACHE/$1.tar" >&2
  mmdebstrap --quiet "${@:2}" bookworm "$CACHE/$1.new.tar"
  mv "$CACHE/$1.new.tar" "$CACHE/$1.tar"
}
debian debian --variant=apt --include=redis-server
debian bootable --variant=apt --include=redis-server,systemd-sysv,udev,linux-image-cloud-amd64
debian arm64 --variant=extract --architectures=arm64 \
  --include=redis-server,libgcc-s1,busybox,linux-image-cloud-arm64
if [ ! -d "$CACHE/compose" ]; then
  micromamba create --quiet --yes --prefix "$CACHE/compose" --override-channels \
    --channel conda-forge docker-compose
fi

work=$(mktemp -d "$CACHE/work.XXXXXX")
trap 'rm -rf --one-file-system "$work"' EXIT
for check in "${checks[@]}"; do
  echo "== $check"
  mkdir "$work/$check"
  # The servers and mounts of a check end with these namespaces, however it exits.
  WORK=$work/$check unshare --net --pid --mount-proc --kill-child bash "packaging/tests/$check.sh"
done
echo "Passed: ${checks[*]}"
