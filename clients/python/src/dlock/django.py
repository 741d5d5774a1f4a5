"""Client classes for django-redis, with which `cache.lock` takes a DLOCK lock on the same key."""

from typing import Any

from django_redis import client as stock

from ._lock_class import Lock

__all__ = ["DefaultClient", "SentinelClient"]


class DefaultClient(stock.DefaultClient):
    """Set `"CLIENT_CLASS": "dlock.django.DefaultClient"` in the cache's `OPTIONS`."""

    def lock(self, *args: Any, **kwargs: Any) -> Lock:
        # django-redis chooses the key and the server. Its lock has sent nothing yet.
        plain = super().lock(*args, **kwargs)
        return Lock(
            plain.redis,
            plain.name,
            timeout=plain.timeout,
            sleep=plain.sleep,
            blocking=plain.blocking,
            blocking_timeout=plain.blocking_timeout,
            thread_local=plain.thread_local,
        )


class SentinelClient(DefaultClient, stock.SentinelClient):
    """The same in the place of django-redis's `SentinelClient`."""
