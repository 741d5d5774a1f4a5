"""The lock is on the key and the database that the user's client would use, or is refused."""

import pytest

import dlock
from dlock._errors import classify
from support import HERE, AsyncClient, Client, errors, info, library


def take(client, key):
    with dlock.lock(client, key):
        pass


@pytest.mark.parametrize("is_single", [False, True])
@pytest.mark.parametrize("has_locked", [False, True])
def test_a_client_that_has_run_select_is_refused(key, is_single, has_locked):
    client = Client(**HERE, single_connection_client=is_single)
    if has_locked:
        take(client, key)
    assert client.select(3) is True
    with pytest.raises(dlock.LockRefused, match="db=3"):
        take(client, key)
    with pytest.raises(dlock.LockRefused, match="db=3"):
        client.lock(key, lock_class=dlock.Lock).acquire()
    client.select(0)
    take(client, key)


async def test_an_asyncio_client_that_has_run_select_is_refused(aclient, key):
    async with dlock.asyncio.lock(aclient, key):
        await aclient.select(3)
    with pytest.raises(dlock.LockRefused, match="db=3"):
        await dlock.asyncio.lock(aclient, key).__aenter__()


def test_the_database_and_the_encoding_carry_over(key):
    client = Client(**HERE, db=3, encoding="latin-1")
    with dlock.lock(client, key + "é"):
        assert client.type(key + "é") == b"dlock-key"


@pytest.mark.parametrize("method", ["execute_command", "set"])
def test_a_class_that_may_change_keys_is_refused(client, key, method):
    def with_prefix(self, *args, **options):
        raise NotImplementedError

    prefixing = type("Prefixing", (Client,), {method: with_prefix})(**HERE)
    for make in (dlock.lock, dlock.Lock):
        with pytest.raises(TypeError, match=f"Prefixing overrides {method}"):
            make(prefixing, key)
    with dlock.lock(type("Harmless", (Client,), {})(**HERE), key):
        assert info(client, key)


def test_clients_that_would_not_lock_are_refused(client, key):
    for wrong in (client.pipeline(), AsyncClient(**HERE), None):
        for make in (dlock.lock, dlock.Lock):
            with pytest.raises(TypeError):
                make(wrong, key)


def test_a_hold_needs_nothing_from_the_users_pool(key):
    small = Client(connection_pool=library.ConnectionPool(**HERE, max_connections=1))
    take(small, key)
    with small.pubsub() as subscription:
        subscription.subscribe(key)
        with dlock.lock(small, key) as hold:
            assert hold.renew(1_000) > 0


def test_errors_are_those_of_the_clients_library():
    assert issubclass(dlock.LockLost, errors.ResponseError)
    assert issubclass(dlock.LockUnavailable, errors.ConnectionError)


def test_the_reply_of_an_older_module_names_the_release(client):
    script = "return redis.error_reply(ARGV[1])"
    with pytest.raises(errors.ResponseError) as caught:
        client.eval(script, 0, "ERR syntax error: unknown option 'SESSION'")
    error = classify(caught.value).about("k")
    assert isinstance(error, dlock.NoModule) and "0.3.0" in str(error)


def test_an_unexpected_error_ends_the_call(client):
    with pytest.raises(UnicodeEncodeError), dlock.lock(client, "\ud800", wait_ms=None):
        pass
