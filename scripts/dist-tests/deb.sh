# shellcheck shell=bash
# The .deb installs, serves a lock on Debian's redis-server, and leaves nothing behind.
. scripts/dist-tests/support.sh

new_root debian
root=$WORK/root
conf=$root/etc/redis/redis.conf
inside() { chroot "$root" "$@"; }
files() { (cd "$root" && find etc usr opt | sort); }
cp "$TARGET"/dist/dlock_*_amd64.deb "$root/tmp/dlock.deb"
cp -p "$conf" "$WORK/redis.conf"
files >"$WORK/before"

setting() { sed -n "s/^$1=-\?//p" "$root/lib/systemd/system/redis-server.service"; }
bind() { mount --bind "$1" "$1" && mount -o "remount,bind,$2" "$1"; }

# systemd does not run in a folder. So this makes the unit's mounts itself, on a second view of
# the root: nothing can be written or executed there, except where the unit allows it.
sandbox=$WORK/sandbox
mkdir "$sandbox" "$root/run/redis"
inside chown redis: /run/redis
mount --bind "$root" "$sandbox"
mount -o remount,bind,ro,noexec "$sandbox"
mount -t proc proc "$sandbox/proc"
for path in $(setting ExecPaths); do bind "$sandbox$(inside realpath "$path")" ro,exec; done
for path in $(setting 'ReadWrite[A-Za-z]*'); do bind "$sandbox$(inside realpath "$path")" rw,noexec; done

start_server() {
  # shellcheck disable=SC2046 # The unit's command has several words.
  chroot --userspec "$(setting User):$(setting Group)" "$sandbox" $(setting ExecStart) &
  server=$!
}

DEBIAN_FRONTEND=noninteractive inside apt-get install -qq --yes -o Dpkg::Use-Pty=0 /tmp/dlock.deb >/dev/null
says '^$' inside dpkg --verify dlock
says '\.TH ' zcat "$root/usr/share/man/man1/dlock.1.gz"
cmp "$conf" "$WORK/redis.conf"

# The sandbox is real: it refuses the same module in another folder.
install -D "$root/usr/lib/dlock/libdlock.so" "$root/usr/local/lib/libdlock.so"
echo 'loadmodule /usr/local/lib/libdlock.so' >>"$conf"
start_server
wait_until grep -q 'libdlock.so failed to load.*failed to map' "$root/var/log/redis/redis-server.log"
wait "$server" || true
rm "$root/usr/local/lib/libdlock.so"

# These are the two lines that the file tells its reader to add.
cp -p "$WORK/redis.conf" "$conf"
sed -n 's/^#   //p' "$root/etc/dlock/dlock.conf" >>"$conf"
for _ in 'as written' 'as rewritten'; do
  start_server
  wait_until is_up
  says '^GRACE' redis-cli DLOCK.ACQUIRE job alice 1000
  redis-cli DLOCK.GRACE END >/dev/null
  serves inside dlock
  says '^OK$' redis-cli CONFIG REWRITE
  stop_server
  wait "$server"
done

echo '# edited' >>"$root/etc/dlock/dlock.conf"
inside dpkg --install /tmp/dlock.deb >/dev/null
says '# edited' cat "$root/etc/dlock/dlock.conf"

says 'redis.conf still uses DLOCK' inside dpkg --remove dlock
cp -p "$WORK/redis.conf" "$conf"
inside dpkg --purge dlock >/dev/null
files | diff "$WORK/before" -
start_server
wait_until is_up
says 'unknown command' redis-cli DLOCK.INFO job
