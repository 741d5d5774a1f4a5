"""Four processes sell 100 tickets by read, subtract and write: without the lock, then with it."""

import argparse
import multiprocessing
import uuid
from contextlib import nullcontext, suppress
from threading import Barrier, BrokenBarrierError

import redis

from dlock import lock

TICKETS = 100
SELLERS = 4


def sell(url: str, key: str, locked: bool, all_have_read: Barrier) -> int:
    client = redis.Redis.from_url(url)
    sold = 0
    while True:
        with lock(client, f"{key}:lock") if locked else nullcontext():
            left = int(client.get(key) or 0)
            if left == 0:
                return sold
            # Brings on the race that load causes by chance: on its first sale, each seller
            # waits for the others to read too. Under the lock they cannot, so it gives up.
            if sold == 0:
                with suppress(BrokenBarrierError):
                    all_have_read.wait(0.3 if locked else None)
            client.set(key, left - 1)
            sold += 1


def run_sale(url: str, locked: bool) -> int:
    client = redis.Redis.from_url(url)
    key = f"tickets:{uuid.uuid4()}"
    client.set(key, TICKETS)
    with multiprocessing.Manager() as manager, multiprocessing.Pool(SELLERS) as sellers:
        seller = (url, key, locked, manager.Barrier(SELLERS))
        sold = sum(sellers.starmap(sell, [seller] * SELLERS, chunksize=1))
    client.delete(key)
    return sold


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="such as redis://127.0.0.1:6379")
    url = parser.parse_args().url
    print(f"without the lock: sold {run_sale(url, locked=False)} of {TICKETS}")
    print(f"with the lock: sold {run_sale(url, locked=True)} of {TICKETS}")
