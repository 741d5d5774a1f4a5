"""`dlock.Lock` and `dlock.asyncio.Lock` in the place of redis-py's."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

import dlock
from support import (
    HERE,
    PATIENCE,
    Client,
    errors,
    eventually,
    held_ms,
    info,
    ttl_ms,
    until,
    waiters,
)


def new(client, key, **options):
    return client.lock(key, lock_class=dlock.Lock, **options)


@pytest.mark.parametrize("protocol", [2, 3])
def test_locked_and_owned(key, protocol):
    client = Client(**HERE, protocol=protocol, decode_responses=True)
    mine, other = new(client, key), new(client, key)
    assert not mine.locked()
    with mine:
        assert mine.owned() and other.locked() and not other.owned()
        assert not other.acquire(blocking_timeout=0.05)
        with pytest.raises(errors.LockError), new(client, key, blocking=False):
            pass
    assert not mine.locked() and not mine.owned()


def test_a_timeout_is_a_lease_that_is_not_renewed(client, key):
    with pytest.raises(errors.LockNotOwnedError), new(client, key, timeout=0.3):
        until(lambda: info(client, key) is None)


def test_no_timeout_means_renewal(client, key, monkeypatch):
    monkeypatch.setattr("dlock._lock_class.LEASE_MS", 1_000)
    with new(client, key):
        until(lambda: held_ms(client, key) > 1_200)


def test_extend_and_reacquire(client, key):
    with new(client, key, timeout=10) as lock:
        until(lambda: ttl_ms(client, key) < 9_500)
        assert lock.reacquire() and ttl_ms(client, key) > 9_500
        assert lock.extend(10) and 18_000 < ttl_ms(client, key) <= 20_000
        assert lock.extend(30, replace_ttl=True) and 28_000 < ttl_ms(client, key) <= 30_000
        assert lock.extend(1, replace_ttl=True) and ttl_ms(client, key) > 27_000


def test_the_same_token_does_not_let_a_second_holder_in(client, key):
    first = new(client, key)
    assert first.acquire(token="job 7")
    assert not new(client, key).acquire(token="job 7", blocking=False)
    first.release()


def test_the_token_releases_from_another_object(client, key):
    assert new(client, key, timeout=60).acquire(token="job 7")
    worker = new(client, key)
    with pytest.raises(errors.LockNotOwnedError):
        worker.do_release("job 8")
    worker.do_release("job 7")
    assert info(client, key) is None


def test_threads_share_one_object_and_are_served_in_order(client, key):
    lock, order = new(client, key, sleep=600), []

    def work(number):
        with lock:
            order.append(number)

    with ThreadPoolExecutor(4) as threads, lock:
        for number in range(4):
            threads.submit(work, number)
            until(lambda: waiters(client, key) == number + 1)  # noqa: B023
    assert order == [0, 1, 2, 3]


async def test_tasks_share_one_object(client, aclient, key):
    lock = aclient.lock(key, timeout=10, lock_class=dlock.asyncio.Lock)

    async def work():
        async with lock:
            assert await lock.owned()
            assert await lock.extend(10) and ttl_ms(client, key) > 18_000
            assert await lock.reacquire()

    async with lock:
        others = asyncio.gather(work(), work())
        await eventually(lambda: waiters(client, key) == 2)
    await asyncio.wait_for(others, PATIENCE)
    assert not await lock.locked()


async def test_one_task_cannot_free_the_hold_of_another(client, aclient, key):
    lock, go_on = aclient.lock(key, timeout=600, lock_class=dlock.asyncio.Lock), asyncio.Event()

    async def hold():
        async with lock:
            await go_on.wait()

    assert await lock.acquire()
    client.delete(key)
    other = asyncio.create_task(hold())
    await eventually(lambda: info(client, key))
    assert not await lock.owned()
    with pytest.raises(errors.LockNotOwnedError):
        await lock.release()
    assert not await lock.acquire(blocking=False)
    with pytest.raises(errors.LockError):
        await lock.release()
    assert info(client, key)
    go_on.set()
    await other


async def test_helper_tasks_act_for_the_task_that_made_them(client, aclient, key):
    lock = aclient.lock(key, timeout=10, lock_class=dlock.asyncio.Lock)
    assert await asyncio.create_task(lock.acquire())
    assert await asyncio.create_task(lock.extend(10))
    await asyncio.shield(lock.release())
    assert info(client, key) is None
