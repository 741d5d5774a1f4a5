# shellcheck shell=bash
# With the glibc that they were built against, the command runs and the module finds its symbols.
. packaging/tests/support.sh

unpack x86_64 "$WORK"
cd "$WORK"
old=$TARGET/cross/tools/x86_64-conda-linux-gnu/sysroot/lib64
loader=("$old/ld-linux-x86-64.so.2" --library-path "$old:$TARGET/cross/tools/lib")
says 'version 2\.28' "${loader[@]}" "$old/libc.so.6"
says '^dlock [0-9]' env LD_BIND_NOW=1 LD_PRELOAD=./libdlock.so "${loader[@]}" ./dlock --version

redis-server redis.conf >log &
serves "${loader[@]}" ./dlock
