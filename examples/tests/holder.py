"""Takes one lock through the helper, a step for each line of input. Driven by the Rust tests."""

import json
import sys

import redis

from dlock import LockBusy, lock

kind, port, settings = sys.argv[1], int(sys.argv[2]), json.loads(sys.argv[3])
if kind == "redis-py":
    client = redis.Redis("127.0.0.1", port)
else:
    client = redis.Redis.from_url(f"redis://127.0.0.1:{port}")
client.ping()
print("ready")
input()
try:
    times = {"lease_ms": settings["leaseMs"], "wait_ms": settings["waitMs"]}
    with lock(client, "the key", *settings.get("options", []), **times) as hold:
        print("held", hold.token, hold.owner)
        while (order := input()) != "release":
            if order == "fail":
                raise ValueError("the work failed")
            print("left", hold.renew(int(order)))
    print("released")
except LockBusy:
    print("busy")
except (redis.ResponseError, ValueError) as error:
    print(error)
