"""Start several of these: one leads, and the next in line takes over when it stops or dies."""

import argparse
import signal
import time
from contextlib import suppress

import redis

from dlock import Hold, LockBusy, lock

LEASE_MS = 3000
WAIT_MS = 24 * 60 * 60 * 1000
STEP_SECONDS = 0.5


def lead(hold: Hold) -> None:
    """Works in steps, and starts one only if the confirmed lease covers it."""
    print(f"leading with token {hold.token}", flush=True)
    while True:
        # Counted from the send, as the reply may have been slow.
        sent = time.monotonic()
        safe_until = sent + hold.renew(LEASE_MS) / 1000
        if time.monotonic() + STEP_SECONDS < safe_until:
            time.sleep(STEP_SECONDS)  # One step of the leader's work, fenced by hold.token.


def campaign(client: redis.Redis) -> None:
    while True:
        try:
            with lock(client, "leader", lease_ms=LEASE_MS, wait_ms=WAIT_MS) as hold:
                lead(hold)
        except LockBusy:
            continue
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
