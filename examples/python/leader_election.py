"""Start several of these: one leads, and the next in line takes over when it stops or dies."""

import argparse
import signal
import time
from contextlib import suppress

import redis

from dlock import Hold, lock

LEASE_MS = 3000
STEP_MS = 500


def lead(hold: Hold) -> None:
    """Works in steps, and starts one only if the confirmed lease covers it."""
    print(f"leading with token {hold.token}", flush=True)
    while not hold.lost:
        if hold.left_ms > STEP_MS:
            work(hold.token)
        else:
            time.sleep(0.05)  # A renewal is late. It may still get through.


def work(_token: int) -> None:
    """One step of the leader's work. Pass the token to whatever it writes to."""
    time.sleep(STEP_MS / 1000)


def campaign(client: redis.Redis) -> None:
    while True:
        try:
            with lock(client, "leader", lease_ms=LEASE_MS, wait_ms=None) as hold:
                lead(hold)
        except redis.RedisError as error:
            print(f"not leading: {error}", flush=True)
            time.sleep(1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="such as redis://127.0.0.1:6379")
    # A polite stop releases the lock, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        campaign(redis.Redis.from_url(parser.parse_args().url))
