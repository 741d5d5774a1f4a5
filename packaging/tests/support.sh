# shellcheck shell=bash
# What the checks share. packaging/test.sh sets TARGET, CACHE and WORK for them.
set -euo pipefail

fail() {
  echo "Failed: $*" >&2
  exit 1
}

# The checks use the default port, which is theirs only in a network of their own.
[ $$ = 1 ] || fail "start this with packaging/test.sh"
ip link set lo up
unset DLOCK_URL

# Usage: wait_until COMMAND...
wait_until() {
  local end=$((SECONDS + 60))
  until "$@" >/dev/null 2>&1; do
    [ $SECONDS -lt $end ] || fail "waiting for: $*"
    sleep 0.1
  done
}

# Usage: says PATTERN COMMAND...   Checks what the command prints, whatever its status.
says() {
  local output
  output=$("${@:2}" 2>&1) || true
  [[ $output =~ $1 ]] || fail "expected '$1' from ${*:2}, but got: $output"
}

is_up() { [ "$(redis-cli "$@" PING)" = PONG ]; }
is_down() { ! redis-cli PING; }

stop_server() {
  redis-cli SHUTDOWN NOSAVE
  wait_until is_down
}

# Usage: serves DLOCK...   Takes a lock with that command, on the server that is starting.
serves() {
  wait_until is_up
  # shellcheck disable=SC2016 # The inner shell expands it.
  says '^token [0-9]{16}$' "$@" run --no-wait job -- sh -c 'echo "token $DLOCK_TOKEN"'
  says 'dlock_releases:1[^0-9]' redis-cli INFO dlock
}

# Usage: unpack CPU FOLDER
unpack() {
  mkdir -p "$2"
  tar -xzf "$TARGET"/dist/dlock-*-linux-"$1".tar.gz -C "$2" --strip-components 1
  (cd "$2" && sha256sum --quiet -c SHA256SUMS)
}

# Usage: new_root NAME. Unpacks that Debian in WORK/root.
new_root() {
  mkdir "$WORK/root"
  tar -xf "$CACHE/$1.tar" -C "$WORK/root"
}

# Usage: boot QEMU OPTION...   Runs a virtual machine, whose script must report that it passed.
boot() {
  timeout 600 "$@" -m 1G -nic none -display none -serial "file:$WORK/console" -no-reboot || true
  grep -q '^All checks passed' "$WORK/console" || fail "the machine printed: $(cat "$WORK/console")"
}
