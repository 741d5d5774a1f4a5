# shellcheck shell=bash
# The arm64 module serves a lock under qemu, on Debian's arm64 redis-server.
. scripts/dist-tests/support.sh

new_root arm64
unpack aarch64
dpkg-deb --extract "$TARGET"/dist/dlock_*_arm64.deb "$WORK/deb"
cd "$WORK"
cmp dlock deb/usr/bin/dlock
cmp libdlock.so deb/usr/lib/dlock/libdlock.so

qemu=(qemu-aarch64-static -L "$WORK/root")
# Under qemu, Redis's test for a bug in arm64 kernels says nothing about a real kernel.
"${qemu[@]}" root/usr/bin/redis-server redis.conf --ignore-warnings ARM64-COW-BUG >log &
# `dlock run` refuses to fork beside the thread that qemu adds, so the x86-64 command takes the lock.
serves "$TARGET/cross/x86_64-unknown-linux-gnu/release/dlock"

says '^[0-9]{16}$' redis-cli DLOCK.ACQUIRE report alice 600000
stop_server
wait
"${qemu[@]}" root/usr/bin/redis-server redis.conf --ignore-warnings ARM64-COW-BUG >log &
wait_until is_up
says alice "${qemu[@]}" ./dlock status report
says '^$' redis-cli DLOCK.ACQUIRE report bob 1000
