#!/bin/busybox sh
# shellcheck shell=dash
# The arm64 tarball serves a lock on Debian's redis-server, and keeps one through a crash.
# This is process 1 in the virtual machine of arm64.sh, which stops when it exits.
set -eux
test $$ = 1
/bin/busybox --install -s /bin
export PATH=/dlock:/usr/bin:/bin
mkdir -p /proc /dev
mount -t proc proc /proc
mount -t devtmpfs dev /dev
ip link set lo up
cd /dlock

start_server() {
  redis-server redis.conf &
  until redis-cli PING | grep PONG; do
    kill -0 $!
    sleep 0.1
  done
}

start_server
dlock run --no-wait job -- sh -c env | grep -E '^DLOCK_TOKEN=[0-9]{16}$'
redis-cli INFO dlock | grep -w 'dlock_releases:1'
redis-cli DLOCK.ACQUIRE report alice 600000
kill -9 $!
wait
start_server
dlock status report | grep alice
if dlock run --no-wait report -- true; then exit 1; fi

echo 'All checks passed'
poweroff -f
