"""A DLOCK helper for redis-py. Copy this file into your project."""

import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry


class LockBusy(Exception):
    """The lock was not granted in time."""


@dataclass(frozen=True)
class Hold:
    client: redis.Redis
    key: str
    owner: str
    token: int

    def renew(self, lease_ms: int) -> int:
        """Returns the milliseconds left. Raises NOTHELD if the lock is lost."""
        args = (self.key, self.owner, lease_ms, "TOKEN", self.token)
        return call(self.client, "DLOCK.RENEW", *args) or 0


@contextmanager
def lock(
    client: redis.Redis, key: str, *options: str, lease_ms: int = 30_000, wait_ms: int = 10_000
) -> Iterator[Hold]:
    """Holds `key` for a `with` block. Raises LockBusy before it, or NOTHELD after an overrun."""
    owner = str(uuid.uuid4())
    try:
        acquire = ["DLOCK.ACQUIRE", key, owner, str(lease_ms), "IDEMPOTENT", *options]
        token = _acquire(client, acquire, time.monotonic() + wait_ms / 1000)
        if token is None:
            raise LockBusy(key)
        yield Hold(client, key, owner, token)
    except BaseException:
        # A grant may have crossed with the failure, so leave the queue and then release.
        for command in ("DLOCK.CANCEL", "DLOCK.RELEASE"):
            with suppress(redis.RedisError):
                call(client, command, key, owner)
        raise
    call(client, "DLOCK.RELEASE", key, owner, "TOKEN", token, "DEPTH", 0)


def call(client: redis.Redis, *args: str | int) -> int | None:
    """Resends once after a lost reply, as a client from `Redis.from_url` does not."""
    send: Callable[[], int | None] = partial(client.execute_command, *args)
    return Retry(NoBackoff(), 1).call_with_retry(send, lambda _: None)


def _acquire(client: redis.Redis, acquire: list[str], deadline: float) -> int | None:
    while True:
        try:
            # After a wait, this confirms the grant and restarts its lease.
            if token := call(client, *acquire):
                return token
        except redis.ResponseError as error:
            if not str(error).startswith("GRACE"):
                raise
        if (left_ms := round((deadline - time.monotonic()) * 1000)) <= 0:
            return None
        # Waits outside the pool, which holders need, and with a socket timeout that fits.
        pool = client.connection_pool
        settings = pool.connection_kwargs | {"socket_timeout": left_ms / 1000 + 5}
        connection = pool.connection_class(**settings)
        try:
            connection.send_command(*acquire, "WAIT", left_ms)
            if connection.read_response() is None:
                return None
        except (redis.ConnectionError, redis.TimeoutError):
            time.sleep(0.1)
        finally:
            connection.disconnect()
