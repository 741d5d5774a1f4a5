"""One set of rules for the server and the stand-in, and what only the stand-in can do."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import dlock
from dlock import inspect, lock
from dlock.testing import StandIn
from support import LONG, PATIENCE, Client, eventually, until

both = pytest.mark.usefixtures("server_or_stand_in")


def take(client, key, **options):
    with lock(client, key, **{"wait_ms": PATIENCE * 1000} | options) as hold:
        return hold.token


def is_busy(client, key, **options):
    try:
        return not take(client, key, wait_ms=0, **options)
    except dlock.LockBusy:
        return True


def queue_up(threads, client, key, **options):
    before = len(inspect(client, key).waiters)
    future = threads.submit(take, client, options.pop("keys", key), **options)
    until(lambda: len(inspect(client, key).waiters) > before)
    return future


@both
def test_waiters_are_listed_and_served_in_order(client, key):
    assert inspect(client, key) == dlock.Status((), ())
    with ThreadPoolExecutor() as threads, lock(client, key, label="job#é", lease_ms=LONG) as hold:
        futures = [queue_up(threads, client, key, label=label) for label in ("a", None, "c")]
        until(lambda: inspect(client, key).waiters[0].waited_ms > 0)
        status = inspect(client, key)
        (it,) = status.holders
        assert (it.owner, it.label, it.token) == (hold.owner, "job#é", hold.token)
        assert 0 < it.held_ms < it.left_ms < LONG and not it.revoked
        assert [each.label for each in status.waiters] == ["a", "", "c"]
    first, second, third = (future.result() for future in futures)
    assert hold.token < first < second < third


@both
async def test_threads_and_tasks_exclude_each_other(client, aclient, key):
    total = 0

    def add_on_thread():
        nonlocal total
        with lock(client, key, wait_ms=None):
            seen = total
            time.sleep(0.002)
            total = seen + 1

    async def add_in_task():
        nonlocal total
        async with dlock.asyncio.lock(aclient, key, wait_ms=None):
            total = await asyncio.sleep(0.002, total + 1)

    jobs = [job for _ in range(10) for job in (asyncio.to_thread(add_on_thread), add_in_task())]
    await asyncio.wait_for(asyncio.gather(*jobs), PATIENCE)
    assert total == 20


@both
@pytest.mark.parametrize("wait_ms", [0, 30])
def test_a_busy_error_names_the_holder(client, key, wait_ms):
    with ThreadPoolExecutor() as threads, lock(client, key, label="job-17") as hold:
        error = threads.submit(take, client, key, wait_ms=wait_ms).exception()
        assert type(error) is dlock.LockBusy and f"held by {hold.owner}" in str(error)
        assert not inspect(client, key).waiters


@both
async def test_a_cancelled_task_leaves_the_queue(client, aclient, key):
    async def wait():
        async with dlock.asyncio.lock(aclient, key, wait_ms=None):
            pass

    with lock(client, key):
        task = asyncio.create_task(wait())
        await eventually(lambda: inspect(client, key).waiters)
        task.cancel()
        await eventually(lambda: not inspect(client, key).waiters)


@both
def test_readers_share_but_do_not_pass_a_writer(client, key):
    with ThreadPoolExecutor() as threads, lock(client, key) as hold:
        reader = queue_up(threads, client, key, shared=True)
        writer = queue_up(threads, client, key)
        hold.downgrade()
        reader.result()
        assert threads.submit(is_busy, client, key, shared=True).result()
        # A nested reader does pass, since the writer waits for the outer one.
        assert not is_busy(client, key, shared=True)
        assert not writer.done()
    writer.result()


@both
def test_a_semaphore_counts_weights(client, key):
    with lock(client, key, limit=4, weight=2), lock(client, key, limit=4):
        assert is_busy(client, key, limit=4, weight=2)
        assert not is_busy(client, key, limit=4)


@both
def test_several_keys_are_taken_together(client, key):
    other = key + "2"
    with ThreadPoolExecutor() as threads, lock(client, key):
        pair = queue_up(threads, client, key, keys=[key, other])
        assert not inspect(client, other).holders
        assert threads.submit(is_busy, client, other).result()
    assert pair.result() < take(client, other)


@both
def test_a_cycle_is_a_deadlock(client, key):
    def the_other_way():
        with lock(client, key + "2"):
            return take(client, key)

    with ThreadPoolExecutor() as threads, lock(client, key):
        other = threads.submit(the_other_way)
        until(lambda: inspect(client, key).waiters)
        for each in (key, key + "2"):
            with pytest.raises(dlock.LockDeadlock):
                take(client, each)
    other.result()


@both
@pytest.mark.parametrize("terms", [{"lease_ms": 300, "renew": False}, {"max_hold_ms": 300}])
def test_a_hold_that_runs_out_passes_on(client, key, terms):
    with ThreadPoolExecutor() as threads, pytest.raises(dlock.LockLost), lock(client, key, **terms):
        threads.submit(take, client, key).result()


@both
def test_renewal_goes_up_to_the_cap(client, key):
    with lock(client, key, lease_ms=1_000, max_hold_ms=LONG) as hold:
        until(lambda: inspect(client, key).holders[0].held_ms > 1_100)
        assert LONG / 2 < hold.renew(2 * LONG) < LONG


@both
def test_a_minimum_hold_outlasts_the_block(client, key):
    take(client, key, min_hold_ms=LONG // 20)
    assert is_busy(client, key)


@both
def test_a_detached_hold_is_resumed_once(client, key):
    with lock(client, key) as hold:
        hold.detach()
    assert is_busy(client, key)
    with pytest.raises(dlock.LockLost), dlock.resume(client, key, hold.owner, hold.token + 1):
        pass
    with dlock.resume(client, key, hold.owner, hold.token):
        pass
    with pytest.raises(dlock.LockLost), dlock.resume(client, key, hold.owner, hold.token):
        pass


@both
def test_the_lock_class_works(client, key):
    mine, other = (client.lock(key, timeout=60, lock_class=dlock.Lock) for _ in range(2))
    with mine:
        assert mine.owned() and other.locked() and not other.acquire(blocking=False)
        assert mine.extend(60) and inspect(client, key).holders[0].left_ms > 60_000
    assert not other.locked()


def test_a_lock_can_be_made_busy(client, key):
    with StandIn() as locks, ThreadPoolExecutor() as threads:
        locks.make_busy(key, "backup")
        with pytest.raises(dlock.LockBusy, match="#backup"):
            take(client, key, wait_ms=0)
        waiter = queue_up(threads, client, key)
        locks.free(key)
        waiter.result()
        with pytest.raises(LookupError):
            locks.free(key)


def test_a_hold_can_be_lost(client, key):
    told = []
    with StandIn() as locks:
        with pytest.raises(dlock.LockLost), lock(client, key, on_lost=told.append) as hold:
            locks.lose(key)
            assert hold.lost
            until(lambda: told)
        with pytest.raises(LookupError):
            locks.lose(key)


def test_a_stand_in_connects_to_nothing_and_ends_with_its_block(client, key, tmp_path):
    with lock(client, key):
        with StandIn() as locks:
            assert take(Client(unix_socket_path=str(tmp_path / "none")), key) < take(client, key)
            locks.make_busy(key)
        with StandIn():
            assert not is_busy(client, key)
        assert is_busy(client, key)
