#!/usr/bin/env bash
# Starts a throwaway server with redis.conf, shows the lock at work with redis-cli, and stops it.
set -euo pipefail
cd "$(dirname "$0")/.."

server=$(command -v "${REDIS_SERVER:-redis-server}")
cli=${server%-server}-cli
[ -x "$cli" ] || cli=redis-cli

dir=$(mktemp -d)
pids=()
clean_up() {
  kill "${pids[@]}" 2>/dev/null || true
  wait
  rm -rf "$dir"
}
trap clean_up EXIT

# Usage: wait_until COMMAND...
wait_until() {
  for _ in $(seq 1200); do
    "$@" && return
    sleep 0.05
  done
  echo "The demo gave up waiting for: $*" >&2
  exit 1
}

is_up_or_gone() {
  grep -qs 'Ready to accept' "$dir/log" || ! kill -0 "${pids[0]}" 2>/dev/null
}

# The server runs in the throwaway folder, where the link makes the module's path hold.
ln -s "$(realpath "${CARGO_TARGET_DIR:-target}")" "$dir/target"
cp redis.conf "$dir"
while :; do
  port=$((20000 + RANDOM % 10000))
  rm -f "$dir/log"
  (cd "$dir" && exec "$server" redis.conf --port "$port" --logfile log) &
  pids=($!)
  wait_until is_up_or_gone
  grep -q 'Ready to accept' "$dir/log" && break
  grep -q 'Address already in use' "$dir/log" || { cat "$dir/log" >&2 && exit 1; }
done

redis() { "$cli" -h 127.0.0.1 -p "$port" "$@"; }
say() { printf '\n# %s\n' "$1"; }

# Usage: show PATTERN COMMAND...   The demo fails unless the reply matches PATTERN.
show() {
  local reply
  reply=$(redis --no-raw "${@:2}")
  printf '> %s\n%s\n' "${*:2}" "$reply"
  [[ $reply =~ $1 ]] || { echo "The demo expected a reply like $1" >&2 && exit 1; }
}

has_waiter() { redis INFO dlock | grep -q 'dlock_waiters:1'; }
token='^\(integer\) [0-9]{16}$'

echo "A throwaway server runs on 127.0.0.1:$port."
say 'Alice takes the lock for 30 s. The reply is her fencing token.'
show "$token" DLOCK.ACQUIRE report alice 30000
say 'Bob can neither take it nor release it.'
show nil DLOCK.ACQUIRE report bob 30000
show NOTHELD DLOCK.RELEASE report bob
say 'Alice nests a second level, and renews for 60 s.'
show ' 2$' DLOCK.REENTER report alice
show ' 60000$' DLOCK.RENEW report alice 60000

say 'Bob waits, on another connection.'
show "$token" DLOCK.ACQUIRE report bob 1500 WAIT 60000 >"$dir/bob" &
bob=$!
pids+=("$bob")
echo '> DLOCK.ACQUIRE report bob 1500 WAIT 60000'
wait_until has_waiter

"$cli" -h 127.0.0.1 -p "$port" --csv SUBSCRIBE __keyspace@0__:report >"$dir/events" 2>/dev/null &
pids+=($!)
wait_until grep -qs '^"subscribe"' "$dir/events"

say 'Alice leaves both levels.'
show ' 1$' DLOCK.RELEASE report alice
show ' 0$' DLOCK.RELEASE report alice
say 'The server hands the lock to Bob, whose call returns with a higher token.'
wait "$bob"
tail -n 1 "$dir/bob"

say 'Bob never releases. After 1.5 s the server ends his lease. A subscriber has heard:'
echo '> SUBSCRIBE __keyspace@0__:report'
is_free_twice() { [ "$(grep -c dlock.free "$dir/events")" = 2 ]; }
wait_until is_free_twice
grep '^"message"' "$dir/events"
show nil DLOCK.INFO report
say 'Stopping the server.'
