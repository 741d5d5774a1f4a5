"""The load for the benchmark's `python` section: load.py PORT WITNESS_FILE.

It reads one order from each line of standard input, and prints one line of numbers for it:

    pairs LOCK COUNT                   seconds
    hot LOCK THREADS SECONDS HOLD_MS   grants, longest wait in seconds

LOCK is dlock.lock, dlock.Lock or redis-py:SLEEP. A lock that is refused or lost raises an
exception, which ends the program.
"""

import mmap
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from time import monotonic, sleep

import dlock
import redis

KEY = "bench:python:0000001"
PATIENCE = 30

Locker = Callable[[], AbstractContextManager[object]]


def locker(client: redis.Redis, name: str) -> Locker:
    """Every lease is 30 seconds. Both DLOCK forms renew it, which redis-py cannot do."""
    if name == "dlock.lock":
        return lambda: dlock.lock(client, KEY)
    # A `Lock` is made once and used again, which is its fastest use.
    if name == "dlock.Lock":
        lock = client.lock(KEY, blocking_timeout=PATIENCE, lock_class=dlock.Lock)
    else:
        pause = float(name.removeprefix("redis-py:"))
        lock = client.lock(KEY, timeout=30, sleep=pause, blocking_timeout=PATIENCE)
    return lambda: lock


def pairs(lock: Locker, count: int) -> float:
    start = monotonic()
    for _ in range(count):
        with lock():
            pass
    return monotonic() - start


def contend(lock: Locker, witness: mmap.mmap, end: float, hold: float) -> tuple[int, float]:
    """Each holder signs `witness`, which all the processes share, and must find it unchanged."""
    signature = os.urandom(len(witness))
    grants, longest = 0, 0.0
    while (asked := monotonic()) < end:
        with lock():
            granted = monotonic()
            witness[:] = signature
            if hold:
                sleep(hold)
            if witness[:] != signature:
                raise AssertionError("Two threads held the lock.")
        # After the end the crowd thins out, and a lock that polls stands idle.
        grants += granted < end
        longest = max(longest, granted - asked)
    return grants, longest


def hot(locks: list[Locker], witness: mmap.mmap, seconds: float, hold: float) -> tuple[int, float]:
    end = monotonic() + seconds
    with ThreadPoolExecutor(len(locks)) as threads:
        results = list(threads.map(lambda lock: contend(lock, witness, end, hold), locks))
    return sum(grants for grants, _ in results), max(longest for _, longest in results)


def main(port: str, witness_file: str) -> None:
    client = redis.Redis("127.0.0.1", int(port))
    with open(witness_file, "r+b") as file:
        witness = mmap.mmap(file.fileno(), 0)
    for line in sys.stdin:
        match line.split():
            case ["pairs", name, count]:
                print(pairs(locker(client, name), int(count)), flush=True)
            case ["hot", name, threads, seconds, hold_ms]:
                locks = [locker(client, name) for _ in range(int(threads))]
                print(*hot(locks, witness, float(seconds), float(hold_ms) / 1000), flush=True)
            case _:
                sys.exit(f"Unknown order: {line}")


if __name__ == "__main__":
    main(*sys.argv[1:])
