import asyncio
import time

PATIENCE = 20


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.005)


async def eventually(condition):
    await asyncio.to_thread(until, condition)


def info(client, key):
    return client.execute_command("DLOCK.INFO", key)


def waiters(client, key):
    return (info(client, key) or {}).get(b"waiter_count", 0)


def ttl_ms(client, key):
    return info(client, key)[b"holders"][0][b"ttl_ms"]


def held_ms(client, key):
    return info(client, key)[b"holders"][0][b"held_ms"]
