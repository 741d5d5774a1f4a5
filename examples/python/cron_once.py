"""A scheduled job that every host starts and one host runs."""

import argparse
import time
import uuid

import redis

from dlock import call

# Longer than the latest that any host could start the same run.
LEASE_MS = 60 * 60 * 1000


def claim(client: redis.Redis, run: str) -> bool:
    """The lock is never released, or a host that starts late would run the job again."""
    acquire = ("DLOCK.ACQUIRE", f"cron:{run}", str(uuid.uuid4()), LEASE_MS, "IDEMPOTENT")
    while True:
        try:
            return call(client, *acquire) is not None
        except redis.ResponseError as error:
            # Neither means that another host has it. If all gave up, none would run.
            if not str(error).startswith(("GRACE", "NOREPLICAS")):
                raise
            time.sleep(1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="such as redis://127.0.0.1:6379")
    parser.add_argument("run", help="the job and its scheduled time, such as report:2030-01-31")
    args = parser.parse_args()
    print("running the job" if claim(redis.Redis.from_url(args.url), args.run) else "skipped")
