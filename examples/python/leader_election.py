"""Start several of these: one leads, and the next in line takes over when it stops or dies."""

import argparse
import logging
import os
import signal
import socket
import sys
import time

import redis

from dlock import Candidate, Hold, Stop

LEASE_MS = 3000
STEP_MS = 500


def lead(hold: Hold, stop: Stop) -> None:
    """Works in steps, and starts one only if the confirmed lease covers it."""
    print(f"leading with token {hold.token}", flush=True)
    while not stop.is_set():
        if hold.left_ms > STEP_MS:
            work(hold.token)
        else:
            stop.wait(0.05)  # A renewal is late. It may still get through.


def work(_token: int) -> None:
    """One step of the leader's work. Pass the token to whatever it writes to."""
    time.sleep(STEP_MS / 1000)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="such as redis://127.0.0.1:6379")
    client = redis.Redis.from_url(parser.parse_args().url)
    # The candidate logs why it has lost the lead.
    logging.basicConfig(stream=sys.stdout, format="%(message)s")
    name = f"{socket.gethostname()}:{os.getpid()}"
    candidate = Candidate(client, "leader", name, lease_ms=LEASE_MS)
    for polite_stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(polite_stop, lambda *_: candidate.resign())
    candidate.campaign(lead)
