"""redis-py and valkey-py: which of them are installed, and which of their clients can lock."""

import functools
import importlib
import importlib.util
from typing import Any, Protocol

# A mere folder of that name in the user's project has no origin.
_SPECS = filter(None, map(importlib.util.find_spec, ("redis", "valkey")))
_NAMES = [spec.name for spec in _SPECS if spec.origin and spec.submodule_search_locations]
if not _NAMES:
    raise ImportError("dlock needs redis-py or valkey-py. Install the one that you use.")


class Client(Protocol):
    """A client of redis-py or valkey-py, for one server, Sentinel or Cluster."""

    def execute_command(self, *args: Any, **options: Any) -> Any: ...


def classes(module: str, name: str) -> tuple[Any, ...]:
    """The class from each installed library, by the name that it has in redis-py."""
    return tuple(
        getattr(importlib.import_module(f"{each}.{module}"), name.replace("Redis", each.title()))
        for each in _NAMES
    )


def error_class(client: Client, name: str) -> Any:
    """The class of that name in the client's own library."""
    library = next(filter(_NAMES.__contains__, map(_package, client.__class__.__mro__)))
    return getattr(importlib.import_module(f"{library}.exceptions"), name)


def _package(kind: type) -> str:
    return kind.__module__.partition(".")[0]


_BLOCKING = classes("client", "Redis") + classes("cluster", "RedisCluster")
_ASYNCIO = classes("asyncio.client", "Redis") + classes("asyncio.cluster", "RedisCluster")


@functools.lru_cache(maxsize=64)
def check_class(kind: type, blocking: bool) -> None:
    """Refuses a client with which the block would run unlocked, or stop the event loop."""
    if any(_package(each) in _NAMES and "Pipeline" in each.__name__ for each in kind.__mro__):
        raise TypeError("A pipeline cannot take a lock. Pass the client itself.")
    if not issubclass(kind, _BLOCKING + _ASYNCIO):
        raise TypeError(f"Expected a client of redis-py or valkey-py, not {kind.__name__}.")
    if blocking and issubclass(kind, _ASYNCIO):
        raise TypeError("This is an asyncio client. Use dlock.asyncio.")
    if not blocking and issubclass(kind, _BLOCKING):
        raise TypeError("This is a blocking client. Use dlock, not dlock.asyncio.")
    # Such a class may add a prefix to keys, and cannot know which words of our commands are keys.
    for method in ("execute_command", "get", "set"):
        author = next(each for each in kind.__mro__ if method in vars(each))
        if _package(author) not in _NAMES:
            raise TypeError(
                f"{author.__name__} overrides {method}, so it may change keys. Pass the whole key "
                "and a plain client, such as Redis(connection_pool=client.connection_pool)."
            )
