#!/usr/bin/env bash
# Makes a tarball and a .deb for each CPU, in TARGET/dist.
set -euo pipefail
here=$(dirname "$0")
target=${1:?usage: $0 TARGET}
glibc=2.28
cpus=(x86_64 aarch64)

built() { echo "$target/cross/$1-unknown-linux-gnu/release"; }

"$here/../scripts/setup.sh" compiler dpkg
"$here/cross.sh" "$target/cross" $glibc "${cpus[@]}"
for cpu in "${cpus[@]}"; do
  "$here/check-portable.sh" $glibc "$(built "$cpu")"/{dlock,libdlock.so}
done

DLOCK_NATIVE=$(built "$(uname -m)")/dlock
export DLOCK_NATIVE
# The Dockerfile and the tests expect the packages of only one version.
rm -f "$target"/dist/dlock[-_]*
for cpu in "${cpus[@]}"; do
  "$here/package.sh" tarball "$(built "$cpu")" "$target/dist" "$cpu"
  "$here/package.sh" deb "$(built "$cpu")" "$target/dist" "$cpu" $glibc
done
