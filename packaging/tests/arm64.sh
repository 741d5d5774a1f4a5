# shellcheck shell=bash
# Runs arm64-guest.sh in an arm64 virtual machine with no network. qemu-user is not enough: it adds
# a thread to each process, and `dlock run` refuses to fork beside a thread.
. packaging/tests/support.sh

new_root arm64
unpack aarch64 "$WORK/root/dlock"
install -m 755 packaging/tests/arm64-guest.sh "$WORK/root/init"
cd "$WORK"
dpkg-deb --extract "$TARGET"/dist/dlock_*_arm64.deb deb
cmp root/dlock/dlock deb/usr/bin/dlock
cmp root/dlock/libdlock.so deb/usr/lib/dlock/libdlock.so

mv root/boot/vmlinuz-* kernel
(cd root && find . -path '*/lib/modules' -prune -o -print | cpio --quiet -o -H newc) >initrd
boot qemu-system-aarch64 -machine virt -cpu cortex-a72 -kernel kernel -initrd initrd \
  -append 'console=ttyAMA0 quiet panic=-1'
