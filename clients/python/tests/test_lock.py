"""The blocking `lock`: its arguments, its errors and its misuse."""

import gc
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

import pytest
import redis
import redis.asyncio

import dlock
from dlock import lock
from support import PATIENCE, info, ttl_ms, until, waiters


@pytest.mark.parametrize("settings", [{}, {"protocol": 2}, {"decode_responses": True}])
def test_a_hold_has_its_fields_and_renews(client, port, key, settings):
    own = redis.Redis("127.0.0.1", port, **settings)
    with lock(own, key, lease_ms=5_000, wait_ms=100) as hold:
        [holder] = info(client, key)[b"holders"]
        assert (hold.client, hold.key) == (own, key)
        assert (hold.owner.encode(), hold.token) == (holder[b"owner"], holder[b"token"])
        assert 59_000 < hold.renew(60_000) <= 60_000
        assert 50_000 < hold.left_ms < 59_400
    assert info(client, key) is None
    with pytest.raises(dlock.LockLost):
        hold.renew(1_000)


@pytest.mark.parametrize("settings", [{"protocol": 2}, {"decode_responses": True}])
def test_a_grant_is_heard_with_other_settings(client, port, key, settings):
    def wait():
        with lock(redis.Redis("127.0.0.1", port, **settings), key, wait_ms=None):
            return client.info("commandstats")["cmdstat_dlock.acquire"]["calls"]

    with ThreadPoolExecutor() as threads:
        with lock(client, key):
            waiter = threads.submit(wait)
            until(lambda: waiters(client, key) == 1)
            before = client.info("commandstats")["cmdstat_dlock.acquire"]["calls"]
        assert waiter.result(PATIENCE) == before


def test_a_limit_and_a_cap_reach_the_server(client, key):
    terms = {"limit": 2, "max_hold_ms": 20_000}
    with lock(client, key, **terms), lock(client, key, **terms) as hold:
        assert 0 < hold.renew(60_000) <= 20_000
        with pytest.raises(dlock.LockBusy), lock(client, key, **terms, wait_ms=0):
            pass


def test_a_weight_that_cannot_fit_does_not_wait(client, key):
    with pytest.raises(dlock.LockBusy), lock(client, key, limit=2, weight=3, wait_ms=None):
        pass


@pytest.mark.parametrize(
    "bad", [{"lease_ms": 0}, {"lease_ms": 1.5}, {"wait_ms": -1}, {"weight": 2}, {"timeout_ms": 0}]
)
def test_bad_arguments_are_refused_at_once(client, key, bad):
    with pytest.raises((TypeError, ValueError), match=next(iter(bad))):
        lock(client, key, **bad)


def test_without_renewal_an_overrun_is_a_response_error(client, key):
    with (
        pytest.raises(redis.ResponseError, match=r"^NOTHELD"),
        lock(client, key, lease_ms=300, renew=False),
    ):
        until(lambda: info(client, key) is None)


def test_the_error_of_the_block_wins_over_a_loss(client, key):
    with pytest.raises(KeyError), lock(client, key):
        client.delete(key)
        raise KeyError


def test_a_slow_callback_stops_no_renewal(client, key):
    told, go_on = SimpleQueue(), threading.Event()

    def on_lost(hold):
        told.put(hold)
        go_on.wait(PATIENCE)

    other = key + "other"
    with (
        lock(client, other, lease_ms=1_500),
        pytest.raises(dlock.LockLost),
        lock(client, key, lease_ms=600, on_lost=on_lost) as hold,
    ):
        client.delete(key)
        assert told.get(timeout=PATIENCE) is hold
        assert hold.lost and hold.left_ms == 0
        until(lambda: ttl_ms(client, other) < 1_200)
        until(lambda: ttl_ms(client, other) > 1_200)
        go_on.set()


def test_errors_keep_the_classes_of_redis_py_and_can_be_pickled(client, port, key):
    client.acl_setuser(key, enabled=True, passwords=["+right"], commands=["+@all"])
    client.set(key, "a string")
    for settings, ours, theirs in [
        ({}, dlock.LockRefused, redis.ResponseError),
        ({"password": "wrong"}, dlock.LockDenied, redis.AuthenticationError),
        ({"password": "right"}, dlock.LockDenied, redis.exceptions.NoPermissionError),
    ]:
        own = redis.Redis("127.0.0.1", port, username=key if settings else None, **settings)
        with pytest.raises(ours) as caught, lock(own, key):
            pass
        copy = pickle.loads(pickle.dumps(caught.value))
        assert isinstance(copy, ours) and isinstance(copy, theirs)
        assert str(copy) == str(caught.value)


def test_a_key_is_escaped_in_messages(client, key):
    key += "\n\x1b[2J"
    with lock(client, key), pytest.raises(dlock.LockBusy) as caught, lock(client, key):
        pass
    assert str(caught.value).isprintable() and r"\n\x1b[2J" in str(caught.value)


def test_clients_that_would_not_lock_are_refused(client, port, key):
    for wrong in (client.pipeline(), redis.asyncio.Redis(host="127.0.0.1", port=port), None):
        with pytest.raises(TypeError):
            lock(wrong, key)
        with pytest.raises(TypeError):
            dlock.Lock(wrong, key)


def test_a_decorator_locks_each_call(client, key):
    @lock(client, key)
    def token():
        return info(client, key)[b"holders"][0][b"token"]

    assert token() < token()
    assert info(client, key) is None


def test_a_decorator_refuses_a_body_that_runs_later(client, key):
    async def coroutine(): ...

    def generator():
        yield

    async def async_generator():
        yield

    for function in (coroutine, generator, async_generator):
        with pytest.raises(TypeError):
            lock(client, key)(function)
    with pytest.raises(TypeError):
        lock(client, key)(lambda: coroutine())()


def test_one_lock_object_serves_one_block(client, key):
    once = lock(client, key, shared=True)
    with once, pytest.raises(RuntimeError), once:
        pass
    assert info(client, key) is None


def test_only_the_own_thread_is_inside_a_hold(client, port, key):
    def take():
        with lock(client, key):
            pass

    with ThreadPoolExecutor() as threads:
        with lock(client, key):
            with pytest.raises(dlock.LockDeadlock), lock(redis.Redis("127.0.0.1", port), key):
                pass
            other = threads.submit(take)
            until(lambda: waiters(client, key) == 1)
        other.result(PATIENCE)


def test_a_detached_hold_is_no_deadlock(client, key):
    with lock(client, key, lease_ms=500) as first:
        first.detach()
        with lock(client, key) as second:
            assert second.token > first.token


def test_the_users_pool_is_left_alone(port, key):
    small = redis.Redis("127.0.0.1", port, max_connections=1)
    taken = small.connection_pool.get_connection()
    with lock(small, key) as hold:
        assert hold.renew(1_000) > 0
    small.connection_pool.release(taken)


def test_connections_end_with_the_client(client, port, key):
    def connections():
        gc.collect()
        return sum(each["name"] == key for each in client.client_list())

    own = redis.Redis("127.0.0.1", port, client_name=key)
    with lock(own, key):
        assert connections() > 0
    del own
    until(lambda: connections() == 0)
