"""Where a key's server is and how to connect to it, as the user's client knows them."""

import copy
import threading
import weakref
from collections.abc import Hashable
from time import monotonic
from typing import Any

from redis import exceptions

from ._errors import LockDenied, kind
from ._runtime import Runtime, settle

# Settings that would retry, add commands, or tie our connections to the user's pool.
_NOT_COPIED = (
    "retry",
    "health_check",
    "maint",
    "oss_cluster_maint",
    "orig_",
    "event_dispatcher",
    "himport",
    "max_connections",
    "response_callbacks",
    "connection_class",
    "decode_responses",
)
_SENTINEL_TIMEOUT = 0.5
_REFRESH_PAUSE = 0.2


def _limits(seconds: float) -> dict[str, Any]:
    return {"socket_timeout": seconds, "socket_connect_timeout": seconds}


def _copied(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if not name.startswith(_NOT_COPIED)}


class Topology:
    """One server. It refers to the user's pool weakly, so that our resources end with it."""

    def __init__(self, source: Any) -> None:
        self._source = weakref.ref(source)

    @property
    def alive(self) -> bool:
        return self._source() is not None

    @property
    def source(self) -> Any:
        if (source := self._source()) is None:
            raise exceptions.ConnectionError("The Redis client no longer exists.")
        return source

    def locate(self, key: Any) -> Hashable:
        """The address of the key's server. This never waits."""
        settings = self.source.connection_kwargs
        return settings.get("host"), settings.get("port"), settings.get("path")

    async def connect(self, address: Any, seconds: float) -> Any:
        connection = self._connection(seconds)
        await settle(connection.connect())
        return connection

    def _connection(self, seconds: float) -> Any:
        pool = self.source
        return pool.connection_class(**_copied(pool.connection_kwargs) | _limits(seconds))

    def doubt(self, address: Any) -> None:
        """Notes that the server has failed, so another may have taken over."""

    async def redirect(self, error: exceptions.AskError, address: Any) -> Hashable | None:
        """The address that a MOVED or ASK reply leads to, if this client can go there."""
        return None


class SentinelTopology(Topology):
    """A primary that the Sentinels are asked about for each new connection."""

    def __init__(self, source: Any) -> None:
        super().__init__(source)
        self._sentinels = list(source.sentinel_manager.sentinels)

    def locate(self, key: Any) -> Hashable:
        return id(self.source.sentinel_manager), self.source.service_name

    async def connect(self, address: Any, seconds: float) -> Any:
        connection = self._connection(seconds)
        await settle(connection.connect_to(await self._discover()))
        return connection

    async def _discover(self) -> Any:
        # A copy with short time-outs, so that one silent Sentinel does not use up the call's time.
        manager = copy.copy(self.source.sentinel_manager)
        originals = {self._impatient(sentinel): sentinel for sentinel in self._sentinels}
        manager.sentinels = list(originals)
        try:
            return await settle(manager.discover_master(self.source.service_name))
        finally:
            # redis-py has moved the one that answered to the front.
            self._sentinels = [originals[sentinel] for sentinel in manager.sentinels]
            for sentinel in originals:
                await settle(sentinel.connection_pool.disconnect())

    @staticmethod
    def _impatient(sentinel: Any) -> Any:
        pool = sentinel.connection_pool
        settings = _copied(pool.connection_kwargs) | _limits(_SENTINEL_TIMEOUT)
        own = type(pool)(connection_class=pool.connection_class, **settings)
        return type(sentinel)(connection_pool=own)


class ClusterTopology(Topology):
    """The client's own map of slots, which it refreshes in the background when we ask.

    Commands do not go through the client, because a refresh can close its connections, and a
    place in a queue ends with its connection.
    """

    def __init__(self, source: Any, runtime: Runtime) -> None:
        super().__init__(source)
        self._runtime = runtime
        self._blocking = hasattr(source, "get_redis_connection")
        self._refreshing = threading.Lock()
        self._refresh_after = 0.0
        self._problem = ""
        self._denied = False

    def locate(self, key: Any) -> Hashable:
        try:
            node = self.source.get_node_from_key(key)
        except exceptions.SlotNotCoveredError as error:
            self.doubt(None)
            failure = exceptions.AuthenticationError if self._denied else exceptions.ConnectionError
            raise failure(self._problem or str(error)) from None
        return node.host, node.port

    async def connect(self, address: Any, seconds: float) -> Any:
        cluster = self.source
        if self._blocking:
            pool = cluster.get_redis_connection(cluster.get_nodes()[0]).connection_pool
            make, settings = pool.connection_class, pool.connection_kwargs
        else:
            make, settings = (
                cluster.connection_kwargs["connection_class"],
                cluster.connection_kwargs,
            )
        # The cluster's hook would keep it alive, and adds only READONLY to the user's hook.
        own = {"host": address[0], "port": address[1], "redis_connect_func": None}
        connection = make(**_copied(settings) | _limits(seconds) | own)
        await settle(connection.connect())
        if hook := getattr(cluster, "user_on_connect_func", None):
            hook(connection)
        return connection

    def doubt(self, address: Any) -> None:
        if monotonic() >= self._refresh_after and self._refreshing.acquire(blocking=False):
            self._runtime.spawn(self._refresh(address and f"{address[0]}:{address[1]}"), "slots")

    async def _refresh(self, failed: str | None) -> None:
        try:
            nodes = self.source.nodes_manager
            if self._blocking:
                nodes.initialize(disconnect_startup_nodes_pools=False, last_failed_node_name=failed)
            elif nodes.default_node is None:
                await self.source.initialize()
            else:
                await nodes.initialize(last_failed_node_name=failed)
            self._problem, self._denied = "", False
        except (exceptions.RedisError, exceptions.RedisClusterException) as error:
            cause = error.__cause__ if isinstance(error.__cause__, Exception) else error
            self._problem, self._denied = str(error), kind(cause) is LockDenied
        finally:
            self._refresh_after = monotonic() + _REFRESH_PAUSE
            self._refreshing.release()

    async def redirect(self, error: exceptions.AskError, address: Any) -> Hashable | None:
        nodes = self.source.nodes_manager
        error.host = error.host or address[0]
        if isinstance(error, exceptions.MovedError):
            await settle(nodes.move_slot(error))
        return tuple(nodes.remap_host_port(error.host, error.port))
