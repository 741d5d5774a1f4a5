"""Finds the engine for a Redis client, and starts afresh in a child of fork."""

import asyncio
import os
import weakref
from typing import Any

import redis
import redis.asyncio

from ._engine import Engine
from ._runtime import Runtime
from ._tasks import Tasks
from ._threads import Threads
from ._topology import ClusterTopology, SentinelTopology, Topology

Client = redis.Redis | redis.RedisCluster
AsyncClient = redis.asyncio.Redis | redis.asyncio.RedisCluster

_PIPELINES = (
    redis.client.Pipeline,
    redis.cluster.ClusterPipeline,
    redis.asyncio.client.Pipeline,
    redis.asyncio.cluster.ClusterPipeline,
)

_threads = Threads()
_blocking: weakref.WeakKeyDictionary[Any, Engine] = weakref.WeakKeyDictionary()
_asyncio: dict[asyncio.AbstractEventLoop, weakref.WeakKeyDictionary[Any, Engine]] = {}
# A child must not finalize these: that would take sockets out of the selector that it shares
# with its parent.
_inherited: list[Engine] = []


def check(client: object, *, blocking: bool) -> None:
    """Refuses a client with which the block would run unlocked, or stop the event loop."""
    real = client.__class__  # Not type(), so that lazy proxies work.
    if issubclass(real, _PIPELINES):
        raise TypeError("A pipeline cannot take a lock. Pass the client itself.")
    if issubclass(real, Client if blocking else AsyncClient):
        return
    if issubclass(real, AsyncClient):
        raise TypeError("This is an asyncio client. Use dlock.asyncio.")
    if issubclass(real, Client):
        raise TypeError("This is a blocking client. Use dlock, not dlock.asyncio.")
    raise TypeError(f"Expected a Redis or RedisCluster client, not {real.__name__}.")


def _source(client: Any) -> Any:
    # Frameworks make many short-lived clients over one pool.
    return getattr(client, "connection_pool", client)


def _engine(source: Any, runtime: Runtime) -> Engine:
    if hasattr(source, "nodes_manager"):
        return Engine(runtime, ClusterTopology(source, runtime))
    if hasattr(source, "sentinel_manager"):
        return Engine(runtime, SentinelTopology(source))
    return Engine(runtime, Topology(source))


def blocking_engine(client: Client) -> Engine:
    source = _source(client)
    return _blocking.get(source) or _blocking.setdefault(source, _engine(source, _threads))


def asyncio_engine(client: AsyncClient) -> Engine:
    loop, source = asyncio.get_running_loop(), _source(client)
    if (engines := _asyncio.get(loop)) is None:
        for closed in [other for other in _asyncio.copy() if other.is_closed()]:
            _asyncio.pop(closed, None)
        engines = _asyncio[loop] = weakref.WeakKeyDictionary()
    if (engine := engines.get(source)) is None:
        engine = engines[source] = _engine(source, Tasks(loop))
        engine.runtime.spawn(_close_at_end(engine), "connections")
    return engine


async def _close_at_end(engine: Engine) -> None:
    """Ends with the user's client, or when the event loop cancels its tasks."""
    try:
        while engine.topology.alive:
            await asyncio.sleep(1)
    except asyncio.CancelledError:
        await engine.close()
        raise
    await engine.close()


def _after_fork() -> None:
    global _threads
    _threads.disown()
    _threads = Threads()
    _blocking.clear()
    _inherited.extend(engine for engines in _asyncio.values() for engine in engines.values())
    _asyncio.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
