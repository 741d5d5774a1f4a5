"""The blocking `lock`: its arguments, its errors and its misuse."""

import contextvars
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from queue import SimpleQueue

import pytest

import dlock
from dlock import lock
from support import HERE, PATIENCE, Client, errors, holder, info, ttl_ms, until, waiters


@pytest.mark.parametrize("settings", [{}, {"protocol": 3}, {"decode_responses": True}])
def test_a_hold_has_its_fields_and_renews(client, key, settings):
    own = Client(**HERE, **settings)
    with lock(own, key, lease_ms=5_000, wait_ms=100) as hold:
        fields = holder(client, key)
        assert (hold.client, hold.key) == (own, key)
        assert (hold.owner.encode(), hold.token) == (fields[b"owner"], fields[b"token"])
        assert 59_000 < hold.renew(60_000) <= 60_000
        assert 50_000 < hold.left_ms < 59_400
    assert info(client, key) is None
    with pytest.raises(dlock.LockLost):
        hold.renew(1_000)


@pytest.mark.parametrize("settings", [{"decode_responses": True}, {"encoding": "latin-1"}])
def test_a_label_is_utf_8_for_any_client(client, key, settings):
    own = Client(**HERE, **settings)
    with lock(own, key, label="é"):
        assert holder(client, key)[b"owner"].endswith("#é".encode())
        assert dlock.inspect(own, key).holders[0].label == "é"


def test_a_revoked_candidate_is_no_leader(client, key):
    token = client.execute_command("DLOCK.ACQUIRE", key, "other#leader:a", 60_000)
    assert dlock.leader(client, key) == dlock.Leader("a", token)
    client.execute_command("DLOCK.REVOKE", key)
    assert dlock.leader(client, key) is None


def test_a_downgrade_of_several_keys_lets_readers_in_and_still_hears_a_loss(client, key):
    keys, told = [key, key + "2"], SimpleQueue()
    with pytest.raises(dlock.LockLost), lock(client, keys, renew=False, on_lost=told.put) as hold:
        hold.downgrade()
        with lock(client, keys, shared=True, wait_ms=0):
            pass
        client.execute_command("DLOCK.REVOKE", keys[1])
        assert told.get(timeout=PATIENCE / 2) is hold
    assert client.exists(*keys) == 0


def test_a_limit_and_a_cap_reach_the_server(client, key):
    terms = {"limit": 2, "max_hold_ms": 20_000}
    with lock(client, key, **terms), lock(client, key, **terms) as hold:
        assert 0 < hold.renew(60_000) <= 20_000
        with pytest.raises(dlock.LockBusy), lock(client, key, **terms, wait_ms=0):
            pass


@pytest.mark.parametrize(
    "bad", [{"lease_ms": 0}, {"lease_ms": 1.5}, {"wait_ms": -1}, {"weight": 2}, {"timeout_ms": 0}]
)
def test_bad_arguments_are_refused_at_once(client, key, bad):
    with pytest.raises((TypeError, ValueError), match=next(iter(bad))):
        lock(client, key, **bad)


def test_without_renewal_an_overrun_is_a_response_error(client, key):
    with (
        pytest.raises(errors.ResponseError, match=r"^NOTHELD"),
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


def test_errors_have_their_cause_and_can_be_pickled(client, key):
    client.execute_command("ACL", "SETUSER", key, "on", ">right", "+@all")
    client.set(key, "a string")
    for password, ours, theirs in [
        (None, dlock.LockRefused, errors.ResponseError),
        ("wrong", dlock.LockDenied, errors.AuthenticationError),
        ("right", dlock.LockDenied, errors.NoPermissionError),
    ]:
        own = Client(**HERE, username=password and key, password=password)
        with pytest.raises(ours) as caught, lock(own, key):
            pass
        assert isinstance(caught.value.__cause__, theirs)
        copy = pickle.loads(pickle.dumps(caught.value))
        assert isinstance(copy, ours) and str(copy) == str(caught.value)


def test_a_key_is_escaped_in_messages(client, key):
    key += "\n\x1b[2J"
    with lock(client, key), pytest.raises(dlock.LockBusy) as caught, lock(client, key):
        pass
    assert str(caught.value).isprintable() and r"\n\x1b[2J" in str(caught.value)


def test_a_decorator_locks_each_call(client, key):
    @lock(client, key)
    def token():
        return holder(client, key)[b"token"]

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


def test_only_the_own_thread_is_inside_a_hold(client, key):
    def take():
        with lock(client, key):
            pass

    with ThreadPoolExecutor() as threads:
        with lock(client, key):
            with pytest.raises(dlock.LockDeadlock), lock(Client(**HERE), key):
                pass
            other = threads.submit(take)
            until(lambda: waiters(client, key) == 1)
        other.result(PATIENCE)


def test_a_detached_hold_is_no_deadlock(client, key):
    with lock(client, key, lease_ms=500) as first:
        first.detach()
        with lock(client, key) as second:
            assert second.token > first.token


def dependency(client, key):
    with lock(client, key):
        yield


def is_deadlock(client, key):
    with pytest.raises(dlock.LockBusy) as caught, lock(client, key, wait_ms=20):
        pass
    return isinstance(caught.value, dlock.LockDeadlock)


def test_code_beside_a_suspended_generator_is_not_inside_its_block(client, key):
    generator = dependency(client, key)
    next(generator)
    assert not is_deadlock(client, key)
    generator.close()
    with contextmanager(dependency)(client, key):
        assert is_deadlock(client, key)


def test_the_next_request_on_a_pooled_thread_is_not_inside_a_dependency(client, key):
    manager = contextmanager(dependency)(client, key)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(manager.__enter__).result()
        assert not pool.submit(is_deadlock, client, key).result()
    manager.__exit__(None, None, None)

    # As FastAPI does it: one frame runs every request, each in a context of its own.
    manager = contextmanager(dependency)(client, key)
    contextvars.copy_context().run(manager.__enter__)
    assert not contextvars.copy_context().run(is_deadlock, client, key)
    manager.__exit__(None, None, None)
