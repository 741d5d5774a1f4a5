"""The traps of docs/raw-commands.md, sprung with redis-py. Usage: traps.py FUNCTION PORT"""

import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from unittest import TestCase

import redis

from flash_sale_shop import Shop

PORT = int(sys.argv[2])
URL = f"redis://127.0.0.1:{PORT}"
LONG = 600_000
raises = TestCase().assertRaisesRegex
client = redis.Redis("127.0.0.1", PORT, decode_responses=True)
send: Callable[..., Any] = client.execute_command


def wait_until(condition: Callable[[], object]) -> None:
    """The Rust test that runs this program limits the time."""
    while not condition():
        time.sleep(0.005)


def queue() -> list[str]:
    return [waiter["owner"] for waiter in send("DLOCK.INFO", "k")["waiters"]]


def wait_outlasts_the_socket_timeout() -> None:
    def wait(through: redis.Redis, owner: str) -> None:
        through.execute_command("DLOCK.ACQUIRE", "k", owner, LONG, "WAIT", LONG)

    send("DLOCK.ACQUIRE", "k", "holder", LONG)
    with ThreadPoolExecutor() as threads:
        threads.submit(wait, client, "first")
        wait_until(queue)
        threads.submit(wait, redis.Redis("127.0.0.1", PORT, socket_timeout=None), "second")
        with raises(redis.TimeoutError, "Timeout reading"):
            wait(redis.Redis.from_url(URL), "not resent")
        wait_until(lambda: queue() == ["second", "first"])
        wait_until(lambda: send("DLOCK.CANCEL", "k", "first"))
        send("DLOCK.CANCEL", "k", "second")


def waiters_use_up_a_pool() -> None:
    small = redis.Redis.from_url(URL, max_connections=2, socket_timeout=None)
    small.execute_command("DLOCK.ACQUIRE", "k", "holder", LONG)
    with ThreadPoolExecutor() as threads:
        for owner in "ab":
            threads.submit(small.execute_command, "DLOCK.ACQUIRE", "k", owner, 1, "WAIT", LONG)
        wait_until(lambda: len(queue()) == 2)
        with raises(redis.ConnectionError, "Too many connections"):
            small.execute_command("DLOCK.RELEASE", "k", "holder")
        send("DLOCK.RELEASE", "k", "holder")


def autorenew_stops_with_the_pooled_connection() -> None:
    holder = redis.Redis.from_url(URL)
    holder.execute_command("DLOCK.ACQUIRE", "k", "me", 2000, "MAXHOLD", LONG, "AUTORENEW")
    wait_until(lambda: send("DLOCK.INFO", "k")["holders"][0]["held_ms"] > 2100)
    holder.connection_pool.disconnect()
    wait_until(lambda: holder.execute_command("DLOCK.INFO", "k") is None)


def a_successful_release_is_falsy() -> None:
    send("DLOCK.ACQUIRE", "k", "me", LONG)
    assert send("DLOCK.RELEASE", "k", "me") == 0
    with raises(redis.ResponseError, "^NOTHELD"):
        send("DLOCK.RELEASE", "k", "me")


def check_guards_a_script_and_not_a_multi() -> None:
    script = "redis.call('DLOCK.CHECK', KEYS[1], ARGV[1]) redis.call('SET', KEYS[2], 'written')"
    with raises(redis.ResponseError, "^NOTHELD"):
        client.eval(script, 2, "k", "data", "me")
    assert client.get("data") is None

    transaction = client.pipeline()
    transaction.execute_command("DLOCK.CHECK", "k", "me")
    transaction.set("data", "written")
    with raises(redis.ResponseError, "NOTHELD"):
        transaction.execute()
    assert client.get("data") == "written"


def lua_damages_tokens() -> None:
    script = """
    local token = redis.call('DLOCK.ACQUIRE', KEYS[1], 'me', 600000)
    return {token, string.format('%d', token), tostring(token), '' .. token, cjson.encode(token)}
    """
    token, formatted, *damaged = send("EVAL", script, 1, "k")
    assert send("DLOCK.CHECK", "k", "me", "TOKEN", token) > 0
    assert formatted == str(token)
    assert damaged == [f"{token:.14g}"] * 3, damaged


def an_expired_reservation_buys_nothing() -> None:
    shop = Shop(URL, "sale")
    client.set(shop.left, 1)
    token = shop.reserve("slow", lease_ms=1)
    assert isinstance(token, int)
    wait_until(lambda: shop.reserve("quick", lease_ms=LONG))
    assert shop.reserve("third") is None
    with raises(redis.ResponseError, "^NOTHELD"):
        shop.check_out("slow", token)
    assert [shop.sell(buyer) for buyer in ("quick", "quick", "slow")] == [True, True, False]
    assert client.xlen(shop.orders) == 1


globals()[sys.argv[1]]()
print("ok")
