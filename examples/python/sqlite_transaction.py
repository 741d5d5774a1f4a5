"""A lock around database work: commit before the release, and check the token in SQL."""

import argparse
import sqlite3
import tempfile
import time
import uuid
from collections.abc import Callable
from contextlib import closing

import redis

from dlock import lock

KEY = f"account:{uuid.uuid4()}"


class StaleToken(Exception):
    """A later holder has reached the row."""


def deposit(
    client: redis.Redis,
    db: sqlite3.Connection,
    amount: int,
    lease_ms: int = 30_000,
    pause: Callable[[], None] = lambda: None,
) -> None:
    # The lock is outermost, so each `with db` commits before the release.
    with lock(client, KEY, lease_ms=lease_ms, max_hold_ms=lease_ms) as hold:
        # The read stamps the row too, or an earlier holder could write between it and our write.
        with db:
            stamp = "UPDATE account SET token = :token WHERE token <= :token RETURNING balance"
            row = db.execute(stamp, {"token": hold.token}).fetchone()
        if row is None:
            raise StaleToken
        pause()
        with db:
            write = "UPDATE account SET balance = ? WHERE token = ?"
            if db.execute(write, (row[0] + amount, hold.token)).rowcount == 0:
                raise StaleToken


def balance(db: sqlite3.Connection) -> int:
    return int(db.execute("SELECT balance FROM account").fetchone()[0])


def release_before_commit(
    client: redis.Redis, alice: sqlite3.Connection, bob: sqlite3.Connection
) -> None:
    """The mistake: the lock is inside Alice's transaction, so Bob reads the old balance."""
    with alice:
        with lock(client, KEY):
            alice.execute("UPDATE account SET balance = ?", (balance(alice) + 10,))
        with lock(client, KEY):
            seen = balance(bob)
            alice.commit()
            with bob:
                bob.execute("UPDATE account SET balance = ?", (seen + 5,))


def commit_before_release(
    client: redis.Redis, alice: sqlite3.Connection, bob: sqlite3.Connection
) -> None:
    deposit(client, alice, 10)
    deposit(client, bob, 5)


def paused_holder(client: redis.Redis, alice: sqlite3.Connection, bob: sqlite3.Connection) -> None:
    """Alice stalls until her lease has run out and Bob has made his deposit."""

    def stall() -> None:
        while client.exists(KEY):
            time.sleep(0.01)
        deposit(client, bob, 5)

    try:
        deposit(client, alice, 10, lease_ms=200, pause=stall)
    except StaleToken:
        print("the paused holder's write was refused, so it starts again")
        deposit(client, alice, 10)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="such as redis://127.0.0.1:6379")
    client = redis.Redis.from_url(parser.parse_args().url)
    for story in (release_before_commit, commit_before_release, paused_holder):
        with (
            tempfile.TemporaryDirectory() as folder,
            closing(sqlite3.connect(f"{folder}/bank.db")) as alice,
            closing(sqlite3.connect(f"{folder}/bank.db")) as bob,
        ):
            alice.executescript("CREATE TABLE account AS SELECT 0 AS balance, 0 AS token")
            story(client, alice, bob)
            print(f"{story.__name__.replace('_', ' ')}: 10 + 5 = {balance(alice)}")
