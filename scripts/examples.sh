#!/usr/bin/env bash
# Installs what the examples need, inside this checkout: any of `python`, `node` and `linters`.
# A copy of each installed list is kept, so that there is nothing to do until the list changes.
set -euo pipefail
cd "$(dirname "$0")/../examples"
venv=../target/venv

pip_install() {
  if [ -x $venv/bin/python ] && cmp -s "$1" "$venv/$1"; then return; fi
  ../scripts/setup.sh python
  [ -x $venv/bin/python ] || python3 -m venv --clear $venv
  $venv/bin/python -m pip install --quiet --disable-pip-version-check --requirement "$1"
  cp "$1" "$venv/$1"
}

npm_install() {
  if command -v node >/dev/null && cmp -s package-lock.json node_modules/.installed; then return; fi
  ../scripts/setup.sh node
  npm ci --ignore-scripts --no-audit --no-fund --loglevel error
  cp package-lock.json node_modules/.installed
}

for name in "$@"; do
  case $name in
    python) pip_install requirements.txt ;;
    linters) pip_install requirements-lint.txt ;;
    node) npm_install ;;
    *)
      echo "usage: scripts/examples.sh [python] [node] [linters]"
      exit 64
      ;;
  esac
done >&2
