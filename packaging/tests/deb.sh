# shellcheck shell=bash
# Runs deb-guest.sh in a virtual machine with no network, as the sandbox of Debian's unit for
# redis-server needs a running systemd.
. packaging/tests/support.sh

new_root bootable
cp "$TARGET"/dist/dlock_*_amd64.deb "$WORK/root/dlock.deb"
cp packaging/tests/deb-guest.sh "$WORK/root/check.sh"
cd "$WORK"
cat >root/etc/systemd/system/check.service <<END
[Unit]
Wants=redis-server.service
After=redis-server.service
SuccessAction=poweroff-force
FailureAction=poweroff-force

[Service]
Type=oneshot
ExecStart=/bin/bash /check.sh
StandardOutput=tty
END
mkfs.ext4 -q -d root disk 1G >/dev/null

boot qemu-system-x86_64 -drive file=disk,format=raw,if=virtio \
  -kernel root/vmlinuz -initrd root/initrd.img \
  -append 'root=/dev/vda rw console=ttyS0 quiet panic=-1 systemd.unit=check.service'
