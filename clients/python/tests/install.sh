#!/usr/bin/env bash
# Installs the package as users do, beside Celery, with valkey-py alone, and from a git URL.
set -euo pipefail
: "${DLOCK_TEST_PORT:?must be the port of a server with the module}"
package=$(cd "$(dirname "$0")/.." && pwd)
venv=$package/../../target/venv
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export PIP_QUIET=1 PIP_DISABLE_PIP_VERSION_CHECK=1

# Usage: take_a_lock NAME LIBRARY REQUIREMENT...
take_a_lock() {
  python3 -m venv --without-pip "$1"
  "$venv/bin/python" -m pip --python "$1/bin/python" install --no-compile "${@:3}"
  "$1/bin/python" - "$2" <<'PYTHON'
import importlib.metadata, os, pathlib, sys
import dlock

name = sys.argv[1]
installed = {each.name for each in importlib.metadata.distributions()}
assert installed & {"redis", "valkey", "dlock", "redis-dlock"} == {name, "redis-dlock"}, installed
folder = pathlib.Path(dlock.__file__).parent
assert folder.is_relative_to(sys.prefix) and (folder / "py.typed").exists(), folder
client = getattr(__import__(name), name.title())("127.0.0.1", int(os.environ["DLOCK_TEST_PORT"]))
with dlock.lock(client, "installed") as hold:
    assert client.execute_command("DLOCK.CHECK", hold.key, hold.owner) > 0
print(f"The package took a lock with {name} {importlib.metadata.version(name)}.")
PYTHON
}

"$venv/bin/python" -m pip wheel --no-deps --no-build-isolation --wheel-dir dist "$package"
take_a_lock celery redis dist/redis_dlock-*.whl 'celery[redis]==5.5.*'
take_a_lock valkey valkey dist/redis_dlock-*.whl valkey

# A repository of its own, so that this tests the files as they are, committed or not.
mkdir -p repository/clients
cp -R "$package" repository/clients/python
unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE
git -C repository init --quiet
git -C repository add clients/python/{pyproject.toml,LICENSE} 'clients/python/src/*.py' \
  clients/python/src/dlock/py.typed
git -C repository -c user.name=test -c user.email=test@example.invalid -c commit.gpgsign=false \
  commit --quiet --message package
take_a_lock git redis redis "git+file://$work/repository#subdirectory=clients/python"
