#!/usr/bin/env bash
# Runs the package's tests on the oldest and the newest of each range, each in its own environment.
# A row takes python3 if its own Python is not on the PATH, and says which it took.
set -euo pipefail
: "${DLOCK_TEST_PORT:?must be the port of a server with the module}"
cd "$(dirname "$0")/.."
target=$(cd ../../target && pwd)
export PIP_QUIET=1 PIP_DISABLE_PIP_VERSION_CHECK=1
status=0

# Usage: row PYTHON LIBRARY VERSIONS [REQUIREMENT...]
row() {
  local python=python$1 venv=$target/python-matrix/$1-$2-${3//[^0-9.]/} ignore=()
  "$python" -c '' 2>/dev/null || python=python3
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
