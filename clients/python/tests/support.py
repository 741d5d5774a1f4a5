import asyncio
import importlib
import os
import subprocess
import sys
import textwrap
import time

PATIENCE = 30
PORT = int(os.environ["DLOCK_TEST_PORT"])
# A lease that no test outlasts, so a hold that is left behind stays to be seen.
LONG = 600_000

LIBRARY = os.environ.get("DLOCK_TEST_LIBRARY", "redis")
library = importlib.import_module(LIBRARY)
errors = importlib.import_module(f"{LIBRARY}.exceptions")
Client = getattr(library, LIBRARY.title())
AsyncClient = getattr(importlib.import_module(f"{LIBRARY}.asyncio"), LIBRARY.title())
HERE = {"host": "127.0.0.1", "port": PORT}


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.005)


async def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        await asyncio.sleep(0.005)


def _fields(reply):
    return reply if isinstance(reply, dict) else dict(zip(reply[::2], reply[1::2], strict=True))


def info(client, key):
    reply = client.execute_command("DLOCK.INFO", key)
    return reply and _fields(reply)


def holder(client, key):
    return _fields(info(client, key)[b"holders"][0])


def waiters(client, key):
    return (info(client, key) or {}).get(b"waiter_count", 0)


def ttl_ms(client, key):
    return holder(client, key)[b"ttl_ms"]


def held_ms(client, key):
    return holder(client, key)[b"held_ms"]


def connections(client, name):
    return sum(each["name"] == name for each in client.client_list())


PRELUDE = """
import asyncio, os, sys, threading, time, dlock
from support import *
key, client = sys.argv[1], Client(**HERE)
"""


def command(key, program):
    start = f"import sys; sys.path.insert(0, {os.path.dirname(__file__)!r})"
    return [
        sys.executable,
        "-W",
        "ignore:This process",
        "-c",
        start + PRELUDE + textwrap.dedent(program),
        key,
    ]


def run_program(key, program):
    """It must succeed, and print no complaint."""
    result = subprocess.run(command(key, program), capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stderr) == (0, "")
