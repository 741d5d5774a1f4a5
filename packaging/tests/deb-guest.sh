# shellcheck shell=bash
# The .deb installs, serves a lock on Debian's redis-server, and leaves nothing behind.
# This changes the system that it runs on, so only the virtual machine of deb.sh may run it.
set -eux
test -f /dlock.deb
conf=/etc/redis/redis.conf
override=/etc/systemd/system/redis-server.service.d

files() { find /etc /usr -path /usr/local -prune -o -print | sort; }

serves() {
  systemctl restart redis-server
  dlock run --no-wait job -- printenv DLOCK_TOKEN | grep -E '^[0-9]{16}$'
}

cp -p $conf /root/redis.conf
files >/root/before
DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes /dlock.deb
test -z "$(dpkg --verify dlock)"
zgrep '^\.TH ' /usr/share/man/man1/dlock.1.gz
cmp $conf /root/redis.conf

echo 'loadmodule /usr/lib/dlock/libdlock.so' >>$conf
serves
redis-cli CONFIG REWRITE | grep OK
dpkg --install /dlock.deb
serves

# The unit refuses a module in /usr/local, until ExecPaths names it.
install -D /usr/lib/dlock/libdlock.so /usr/local/lib/dlock/libdlock.so
sed -i 's#/usr/lib/dlock/#/usr/local/lib/dlock/#' $conf
if systemctl restart redis-server; then exit 1; fi
systemctl stop redis-server
grep 'failed to map segment from shared object' /var/log/redis/redis-server.log
mkdir $override
printf '[Service]\nExecPaths=/usr/local/lib/dlock\n' >$override/dlock.conf
systemctl daemon-reload
systemctl reset-failed
serves
rm -r $override
systemctl daemon-reload
sed -i 's#/usr/local/lib/dlock/#/usr/lib/dlock/#' $conf

dpkg --remove dlock 2>&1 | grep 'redis.conf still uses DLOCK'
cp -p /root/redis.conf $conf
dpkg --purge dlock
files | diff /root/before -
systemctl reset-failed
systemctl restart redis-server
redis-cli DLOCK.INFO job | grep 'unknown command'

echo 'All checks passed'
