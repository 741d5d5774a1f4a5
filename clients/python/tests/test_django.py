from concurrent.futures import ThreadPoolExecutor

import pytest
from django.conf import settings
from django_redis.cache import RedisCache

from support import PATIENCE, PORT, until

settings.configure()


def cache(client_class):
    options = {"KEY_PREFIX": "shop", "VERSION": 3, "OPTIONS": {"CLIENT_CLASS": client_class}}
    return RedisCache(f"redis://127.0.0.1:{PORT}/1", options)


@pytest.fixture
def old():
    return cache("django_redis.client.DefaultClient")


@pytest.fixture
def new():
    return cache("dlock.django.DefaultClient")


@pytest.mark.parametrize("version", [None, 7])
def test_the_key_is_the_stock_one(old, new, key, version):
    with new.lock(key, version=version, timeout=60):
        name = old.lock(key, version=version).name
        assert name == f"shop:{version or 3}:{key}"
        assert old.client.get_client().type(name) == b"dlock-key"


def test_old_and_new_code_exclude_each_other(old, new, key):
    for holder, other in ((old, new), (new, old)):
        with holder.lock(key):
            assert not other.lock(key, blocking=False).acquire()
            assert not other.lock(key, blocking_timeout=0.2).acquire()


def test_new_code_waits_for_old_code(old, new, key):
    def refusals():
        stats = old.client.get_client().info("commandstats")
        return stats.get("cmdstat_dlock.acquire", {}).get("failed_calls", 0)

    def work():
        with new.lock(key) as lock:
            return lock.owned()

    before = refusals()
    with ThreadPoolExecutor() as threads:
        with old.lock(key):
            waiter = threads.submit(work)
            until(lambda: refusals() >= before + 2)
            assert new.lock(key).locked() and not waiter.done()
        assert waiter.result(PATIENCE)
