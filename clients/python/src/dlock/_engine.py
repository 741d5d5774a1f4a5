"""Everything that the locks of one Redis client share, and the sending of their commands."""

from collections.abc import Callable, Hashable, Sequence
from time import monotonic
from typing import Any

from redis import exceptions

from ._background import WORKERS, Background, Chore
from ._errors import FAILURES, code, passes
from ._pool import Pool, Sender
from ._runtime import Command, Mailbox, Runtime, Wire
from ._subscription import Subscription
from ._topology import Topology

_POOL_SIZE = 4
_MAX_REDIRECTS = 5


class Waiters:
    """Passes each message to the owner that it names."""

    def __init__(self) -> None:
        self.waiting: dict[str, Mailbox[int]] = {}
        self.given_up: dict[str, Callable[[], None]] = {}

    def deliver(self, owner: str, token: int) -> None:
        if (mailbox := self.waiting.get(owner)) is not None:
            mailbox.put(token)
        elif token and (release := self.given_up.get(owner)):
            release()

    def wake(self) -> None:
        for mailbox in self.waiting.copy().values():
            if not mailbox:
                mailbox.put(0)

    def __len__(self) -> int:
        return len(self.waiting)


class Server:
    """Our connections to one server. In a cluster, a silent node holds up no other."""

    def __init__(self, engine: "Engine", address: Hashable) -> None:
        self.address = address
        self._engine = engine
        self._peer: object = None
        runtime, topology = engine.runtime, engine.topology
        # Apart, so that a crowd of waiters delays no release, and a renewal that times out
        # closes no connection that has places in a queue.
        self.calls = Pool(runtime, self._connect, _POOL_SIZE)
        self.places = Pool(runtime, self._connect, _POOL_SIZE, engine.waiters.wake)
        self.chores = Pool(runtime, self._connect, WORKERS)
        self.pools = (self.calls, self.places, self.chores)
        self.turns_to_ask = Mailbox(runtime, [True] * _POOL_SIZE)
        self.subscription = Subscription(
            runtime, self._connect, engine.waiters, lambda: topology.alive
        )
        self.background = Background(
            runtime, lambda commands, deadline: self.exchange(self.chores, commands, deadline)
        )

    async def _connect(self, seconds: float) -> Wire:
        connection = await self._engine.topology.connect(self.address, seconds)
        peer = getattr(connection, "host", None), getattr(connection, "port", None)
        previous, self._peer = self._peer, peer
        if previous not in (None, peer):
            await self._reconnect()
        return self._engine.runtime.wire(connection)

    async def _reconnect(self) -> None:
        self.subscription.restart()
        for pool in self.pools:
            await pool.clear()

    async def exchange(
        self,
        pool: Pool,
        commands: Sequence[Command],
        deadline: float,
        sender: Sender | None = None,
        redirects: int = _MAX_REDIRECTS,
    ) -> list[Any]:
        """Sends the commands once. An error reply is returned, and any other failure raised."""
        topology = self._engine.topology
        try:
            replies = await pool.exchange(commands, deadline, sender)
        except FAILURES as error:
            if passes(error):
                topology.doubt(self.address)
                # Their connections may be as dead, and no place in a queue depends on them.
                for other_pool in {self.calls, self.chores} - {pool}:
                    await other_pool.drop_idle()
            raise
        for index, reply in enumerate(replies):
            if not isinstance(reply, Exception):
                continue
            if code(reply) == "READONLY":
                await self._reconnect()
            if code(reply) in ("READONLY", "CLUSTERDOWN"):
                topology.doubt(self.address)
            if redirects and isinstance(reply, exceptions.AskError):
                if (address := await topology.redirect(reply, self.address)) is None:
                    continue
                other = self._engine.server_at(address)
                asking = [] if isinstance(reply, exceptions.MovedError) else [("ASKING",)]
                again = [*asking, commands[index]]
                same_pool = other.pools[self.pools.index(pool)]
                *_, replies[index] = await other.exchange(
                    same_pool, again, deadline, sender, redirects - 1
                )
        return replies


class Engine:
    def __init__(self, runtime: Runtime, topology: Topology) -> None:
        self.runtime = runtime
        self.topology = topology
        self.waiters = Waiters()
        self._servers: dict[Hashable, Server] = {}

    def server(self, key: Any) -> Server:
        return self.server_at(self.topology.locate(key))

    def server_at(self, address: Hashable) -> Server:
        return self._servers.get(address) or self._servers.setdefault(
            address, Server(self, address)
        )

    def submit(self, key: Any, chore: Chore) -> None:
        try:
            server = self.server(key)
        except FAILURES as error:
            if commands := chore.commands():
                chore.done(monotonic(), [error] * len(commands))
        else:
            server.background.submit(chore)

    async def close(self) -> None:
        for server in list(self._servers.values()):
            for pool in server.pools:
                await pool.close()
