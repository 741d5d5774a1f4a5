"""The benchmark's load in Python. tools/bench/src/load/fleet.rs describes its input and output."""

import functools
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from time import sleep, time

import dlock
import redis

Locker = Callable[[], AbstractContextManager[object]]


@functools.cache
def connect(port: str) -> redis.Redis:
    return redis.Redis("127.0.0.1", int(port))


def locker(client: redis.Redis, variant: str, key: str) -> Locker:
    """The variant is `dlock`, or the seconds that redis-py sleeps between its tries."""
    if variant == "dlock":
        return lambda: dlock.lock(client, key)
    # A `Lock` is made once and used again, which is its fastest use.
    lock = client.lock(key, timeout=30, sleep=float(variant))
    return lambda: lock


def count(guard: int) -> None:
    """It loses a count if there are two holders."""
    before = int.from_bytes(os.pread(guard, 8, 0), "little")
    os.pwrite(guard, (before + 1).to_bytes(8, "little"), 0)


def repeat(lock: Locker, guard: int | None, start: float, end: float) -> tuple[int, int, float]:
    sleep(max(0, start - time()))
    in_time, grants, longest_wait = 0, 0, 0.0
    while (asked := time()) < end or not grants:
        with lock():
            granted = time()
            if guard is not None:
                count(guard)
        in_time += granted < end
        grants += 1
        longest_wait = max(longest_wait, granted - asked)
    return in_time, grants, longest_wait


def main(library: str, guard_file: str) -> None:
    guard = os.open(guard_file, os.O_RDWR)
    for line in sys.stdin:
        port, variant, keys, workers, start, millis, _ = line.split()
        times = int(start) / 1e3, (int(start) + int(millis)) / 1e3
        with ThreadPoolExecutor(int(workers)) as threads:
            results = []
            for worker in range(int(workers)):
                key = f"{library}:python:" + (keys if keys == "hot" else f"{os.getpid()}:{worker}")
                lock = locker(connect(port), variant, key)
                results.append(
                    threads.submit(repeat, lock, guard if keys == "hot" else None, *times)
                )
        in_time, grants, waits = zip(*(it.result() for it in results), strict=True)
        print(sum(in_time), sum(grants), round(max(waits) * 1e9), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
