#!/usr/bin/env bash
# Installs the package as users do, from a wheel and from a git URL, and takes a lock with each.
set -euo pipefail
: "${DLOCK_TEST_PORT:?must be the port of a server with the module}"
package=$(cd "$(dirname "$0")/.." && pwd)
venv=$package/../../target/venv
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export PIP_QUIET=1 PIP_DISABLE_PIP_VERSION_CHECK=1

# Usage: take_a_lock NAME REQUIREMENT
take_a_lock() {
  python3 -m venv --without-pip "$1"
  "$venv/bin/python" -m pip --python "$1/bin/python" install --no-compile \
    --constraint "$package/../../examples/requirements.txt" "$2"
  "$1/bin/python" - <<'PYTHON'
import os, pathlib, sys
import dlock, redis

folder = pathlib.Path(dlock.__file__).parent
assert folder.is_relative_to(sys.prefix) and (folder / "py.typed").exists(), folder
client = redis.Redis("127.0.0.1", int(os.environ["DLOCK_TEST_PORT"]))
with dlock.lock(client, "installed") as hold:
    assert client.execute_command("DLOCK.CHECK", hold.key, hold.owner) > 0
PYTHON
  echo "The package from $1 took a lock."
}

"$venv/bin/python" -m pip wheel --no-deps --no-build-isolation --wheel-dir dist "$package"
take_a_lock wheel dist/dlock-*.whl

# A repository of its own, so that this tests the files as they are, committed or not.
mkdir -p repository/clients
cp -R "$package" repository/clients/python
unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE
git -C repository init --quiet
git -C repository add clients/python/{pyproject.toml,LICENSE} 'clients/python/src/*.py' \
  clients/python/src/dlock/py.typed
git -C repository -c user.name=test -c user.email=test@example.invalid -c commit.gpgsign=false \
  commit --quiet --message package
take_a_lock git "git+file://$work/repository#subdirectory=clients/python"
