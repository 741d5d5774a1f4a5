#!/usr/bin/env bash
# Runs the package's tests on the oldest and the newest of each range, each in its own environment.
# Its Python comes from conda-forge, through micromamba.
set -euo pipefail
: "${DLOCK_TEST_PORT:?must be the port of a server with the module}"
cd "$(dirname "$0")/.."
target=$(cd ../../target && pwd)
export PIP_QUIET=1 PIP_DISABLE_PIP_VERSION_CHECK=1
status=0

# Usage: row PYTHON LIBRARY VERSIONS [REQUIREMENT...]
row() {
  local prefix=$target/python-matrix/$1 ignore=()
  local python=$prefix/bin/python venv=$prefix-$2-${3//[^0-9.]/}
  [[ -x $python ]] || micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "python=$1"
  "$python" -m venv --clear --without-pip "$venv"
  "$target/venv/bin/python" -m pip --python "$venv/bin/python" install \
    "$2$3" "${@:4}" pytest pytest-asyncio gevent .
  [[ $* == *django-redis* ]] || ignore=(--ignore tests/test_django.py)
  "$venv/bin/python" -c "import sys, $2; print('Python', sys.version.split()[0], '$2', $2.__version__)"
  DLOCK_TEST_LIBRARY=$2 "$venv/bin/python" -m pytest --quiet --tb=short "${ignore[@]}" || status=1
}

row 3.10 redis ==5.0.0 django-redis
row 3.13 redis '<9' django-redis hiredis
row 3.10 valkey ==6.0.0
row 3.13 valkey '<7'
exit $status
