"""Sends one command, once and within a time limit."""

import re
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from time import monotonic
from typing import Any, Literal

from . import _database
from ._errors import ERROR_REPLIES, LIBRARY_ERRORS, classify
from ._runtime import Lane, Runtime, resolve
from ._terms import Key, Word

# It is called just before its command is written, and not at all if that never happens.
Compose = Callable[[], Sequence[Word]]
# Each has its own workers, so that a crowd of waiters delays no release and no renewal.
Purpose = Literal["take", "hold", "poll"]

LONGEST_POLL = 2.0
_WORKERS = 5
_MOST_CALLERS = 8
_NO_PRIMARY = ("READONLY", "NOREPLICAS", "MASTERDOWN", "UNBLOCKED")
# Settings that would retry, add commands, or tie our connections to the user's pool.
_NOT_COPIED = re.compile("retry|health_check|maint|orig_|event_dispatcher|himport|cache")
# The socket's time-out is the usual limit of an attempt. RESP2 is the quickest to parse.
_OURS = {
    "socket_connect_timeout": 2.5,
    "socket_timeout": 2.5,
    "protocol": 2,
    "decode_responses": False,
}


class Link:
    """Has workers call the library, which keeps no time limit and is not safe from interrupts."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._lanes: dict[tuple[str, str], Lane] = {}

    def lane(self, client: Any, key: Key, purpose: str) -> Lane:
        name = self._node_of(client, key), purpose
        return self._lanes.get(name) or self._lanes.setdefault(name, Lane(self._runtime, _WORKERS))

    async def send(
        self, client: Any, key: Key, words: Compose, purpose: Purpose, deadline: float, limit: float
    ) -> Any:
        """The limit counts from when the command has its turn."""

        async def work() -> Any:
            try:
                return await self._execute(client, key, words, purpose, limit)
            except (*LIBRARY_ERRORS, OSError) as error:
                raise classify(error) from error

        # A poll that hangs must not hold up the next.
        lane = Lane(self._runtime, 1) if purpose == "poll" else self.lane(client, key, purpose)
        return await lane.call(work, deadline, 1.5 * limit)

    async def _execute(self, client: Any, key: Key, words: Compose, why: str, limit: float) -> Any:
        raise NotImplementedError

    def _node_of(self, client: Any, key: Key) -> str:
        return ""

    def longest_poll(self, client: Any) -> float:
        return LONGEST_POLL

    async def close(self) -> None:
        """Later commands still work, but leave no connection open."""


class ClusterLink(Link):
    """Sends through the user's client, which knows the slots and follows redirections."""

    async def _execute(self, client: Any, key: Key, words: Compose, why: str, limit: float) -> Any:
        if hasattr(client, "initialize"):
            await client.initialize()
        # With a target, the library does not resend behind our back. Any node can redirect.
        is_known = self._node_of(client, key)
        try:
            target = client.get_node_from_key(key) if is_known else client.get_random_node()
            # A reply can name an owner that is not text.
            reply = client.execute_command(*words(), target_nodes=target, NEVER_DECODE=True)
            return await resolve(reply)
        except (AttributeError, IndexError, ValueError) as error:
            # A refresh of the slots can close a connection under its reader.
            raise classify(error) from error

    def _node_of(self, client: Any, key: Key) -> str:
        with suppress(*LIBRARY_ERRORS):
            return str(client.get_node_from_key(key).name)
        return ""

    def longest_poll(self, client: Any) -> float:
        timeout = client.get_connection_kwargs().get("socket_timeout")
        return min(LONGEST_POLL, timeout / 2) if timeout else LONGEST_POLL


class DirectLink(Link):
    """Sends on its own connections, made like those of the user's pool.

    If one is idle, the caller uses it with no worker. An interrupt then costs only that connection.
    """

    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        self._idle: list[Any] = []
        self._open: weakref.WeakSet[Any] = weakref.WeakSet()
        self._is_closed = False

    async def send(
        self, client: Any, key: Key, words: Compose, purpose: Purpose, deadline: float, limit: float
    ) -> Any:
        is_quiet = len(self._open) - len(self._idle) < _MOST_CALLERS
        is_ready = purpose != "take" or _database.is_verified(client)
        if is_quiet and is_ready and (connection := self._take()):
            return await self._use(connection, words, min(deadline, monotonic() + limit))
        return await super().send(client, key, words, purpose, deadline, limit)

    async def _execute(self, client: Any, key: Key, words: Compose, why: str, limit: float) -> Any:
        connection = self._take() or await self._connect(client.connection_pool)
        if why == "take" and not _database.is_verified(client):
            # After our own connection, since the user's client may retry a wrong password.
            await self._put_back(connection)
            await _database.verify(client)
            connection = self._take() or await self._connect(client.connection_pool)
        return await self._use(connection, words, monotonic() + limit)

    async def _connect(self, pool: Any) -> Any:
        settings = pool.connection_kwargs.items()
        copied = {name: value for name, value in settings if not _NOT_COPIED.search(name)}
        connection = pool.connection_class(**copied | _OURS)
        self._open.add(connection)
        try:
            await resolve(connection.connect())
        except GeneratorExit:
            raise
        except BaseException:
            await self._drop(connection)
            raise
        return connection

    async def _use(self, connection: Any, words: Compose, deadline: float) -> Any:
        try:
            packet = _pack(connection.encoder, words())
            reply = await self._runtime.exchange(connection, packet, deadline)
        except LIBRARY_ERRORS as error:
            failure = classify(error)
            if isinstance(error, ERROR_REPLIES) and failure.code not in _NO_PRIMARY:
                await self._put_back(connection)
            else:
                # The idle ones lead to the same server, and new ones may not.
                while connection:
                    await self._drop(connection)
                    connection = self._take()
            raise failure from error
        except GeneratorExit:
            raise  # Nothing can be awaited now.
        except BaseException:
            await self._drop(connection)
            raise
        await self._put_back(connection)
        return reply

    def _take(self) -> Any:
        try:
            return self._idle.pop()
        except IndexError:
            return None

    async def _put_back(self, connection: Any) -> None:
        if self._is_closed:
            await self._drop(connection)
        else:
            self._idle.append(connection)

    async def _drop(self, connection: Any) -> None:
        self._open.discard(connection)
        with suppress(*LIBRARY_ERRORS, RuntimeError):  # The event loop may be closed.
            await self._runtime.disconnect(connection)

    async def close(self) -> None:
        self._is_closed, connections = True, list(self._open)
        self._idle.clear()
        for connection in connections:
            await self._drop(connection)


def _pack(encoder: Any, words: Sequence[Word]) -> bytes:
    """The libraries' own packers take several times as long."""
    parts = [b"*%d\r\n" % len(words)]
    for word in words:
        if isinstance(word, str):
            word = word.encode(encoder.encoding, encoder.encoding_errors)
        elif not isinstance(word, bytes):
            word = b"%d" % word
        parts.append(b"$%d\r\n%b\r\n" % (len(word), word))
    return b"".join(parts)
