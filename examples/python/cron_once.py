"""A scheduled job that every host starts and one host runs."""

import argparse
import time

import redis

from dlock import LockBusy, LockGrace, LockUnavailable, lock

# Longer than the latest that any host could start the same run.
HOLD_MS = 60 * 60 * 1000


def run_once(client: redis.Redis, run: str) -> None:
    """The minimum hold outlasts the job, or a host that starts late would run it again."""
    while True:
        started = False
        try:
            with lock(client, f"cron:{run}", min_hold_ms=HOLD_MS, wait_ms=0):
                started = True
                print("running the job")
            return
        except (LockGrace, LockUnavailable):
            # Neither means that another host has it. If all gave up, none would run.
            if started:
                raise
            time.sleep(1)
        except LockBusy:
            print("skipped")
            return


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="such as redis://127.0.0.1:6379")
    parser.add_argument("run", help="the job and its scheduled time, such as report:2030-01-31")
    args = parser.parse_args()
    run_once(redis.Redis.from_url(args.url), args.run)
