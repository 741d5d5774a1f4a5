#!/usr/bin/env bash
# Fails if a file would not run on a plain system with that version of glibc.
set -euo pipefail

if [ $# -lt 2 ]; then
  echo "usage: $0 GLIBC FILE..." >&2
  exit 64
fi
glibc=$1 status=0
plain='^(lib(c|m|dl|rt|util|pthread|gcc_s)|ld-linux-[a-z0-9-]+)\.so\.[0-9]+$'

refuse() {
  echo "$file $1" >&2
  status=1
}

for file in "${@:2}"; do
  headers=$(LC_ALL=C readelf --wide --dynamic --version-info "$file")
  # A name without a number, such as GLIBC_ABI_DT_RELR, sorts last and so is refused too.
  newest=$(sed -n 's/.*Name: GLIBC_\([^ ]*\).*/\1/p' <<<"$headers" | sort -V | tail -n 1)
  if ! printf '%s\n' "$newest" "$glibc" | sort -V -C; then
    refuse "needs glibc $newest, which is newer than $glibc."
  fi
  if grep -Eq '\((RPATH|RUNPATH)\)' <<<"$headers"; then
    refuse "looks for libraries in a folder of its own."
  fi
  while read -r library; do
    [[ $library =~ $plain ]] || refuse "needs $library."
  done < <(sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p' <<<"$headers")
done
exit $status
