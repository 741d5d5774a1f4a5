"""Tasks: cancellation, how a loss reaches the block, and who is inside which hold."""

import asyncio
import gc
import sys

import pytest

import dlock
from dlock.asyncio import lock, resume
from support import PATIENCE, eventually, holder, info, waiters


async def take(aclient, key, **options):
    async with lock(aclient, key, **options) as hold:
        return hold.token


async def test_a_loss_cancels_the_block_and_becomes_an_error(client, aclient, key):
    finished = False
    with pytest.raises(dlock.LockLost):
        async with lock(aclient, key):
            client.delete(key)
            finished = await asyncio.sleep(PATIENCE, True)
    assert not finished
    assert sys.version_info < (3, 11) or asyncio.current_task().cancelling() == 0


@pytest.mark.skipif(sys.version_info < (3, 11), reason="Python 3.10 does not count cancellations")
async def test_another_cancellation_is_not_taken_for_the_loss(client, aclient, key):
    async def work():
        async with lock(aclient, key):
            client.delete(key)
            try:
                await asyncio.Event().wait()
            finally:
                asyncio.current_task().cancel()
                await asyncio.sleep(0)

    task = asyncio.create_task(work())
    await asyncio.wait([task], timeout=PATIENCE)
    assert task.cancelled()


async def test_with_on_lost_the_block_goes_on(client, aclient, key):
    told = asyncio.Queue()
    finished = False
    with pytest.raises(dlock.LockLost):
        async with lock(aclient, key, on_lost=told.put) as hold:
            client.delete(key)
            assert await asyncio.wait_for(told.get(), PATIENCE) is hold
            await asyncio.sleep(0)
            finished = True
    assert finished


async def test_a_child_task_is_not_inside_its_parents_hold(client, aclient, key):
    async with lock(aclient, key) as hold:
        with pytest.raises(dlock.LockDeadlock):
            await take(aclient, key)
        child = asyncio.create_task(take(aclient, key))
        await eventually(lambda: waiters(client, key) == 1)
    assert await child > hold.token


async def test_a_hold_passes_from_a_thread_to_a_task(client, aclient, key):
    with dlock.lock(client, [key, key + "2"]) as hold:
        hold.detach()
    async with resume(aclient, hold.keys, hold.owner, hold.token) as resumed:
        assert await resumed.renew(60_000) > 59_000
    assert client.exists(*hold.keys) == 0


async def test_a_decorator_locks_each_call(client, aclient, key):
    @lock(aclient, key)
    async def token():
        await asyncio.sleep(0)
        return holder(client, key)[b"token"]

    assert len(set(await asyncio.gather(token(), token()))) == 2


async def test_misuse_is_refused_before_the_block(client, aclient, key):
    async def generator():
        yield

    for wrong in (client, aclient.pipeline()):
        with pytest.raises(TypeError):
            lock(wrong, key)
        with pytest.raises(TypeError):
            dlock.asyncio.Lock(wrong, key)
    for function in (generator, lambda: None):
        with pytest.raises(TypeError):
            lock(aclient, key)(function)
    with pytest.raises((TypeError, AttributeError)), lock(aclient, key):
        pass
    with pytest.raises((TypeError, AttributeError)):
        async with dlock.lock(client, key):
            pass


async def test_a_task_that_is_collected_releases(client, aclient, key):
    async def forgotten():
        async with lock(aclient, key, lease_ms=600_000):
            is_inside.set()
            await asyncio.Future()

    is_inside = asyncio.Event()
    asyncio.get_running_loop().set_exception_handler(lambda *_: None)
    asyncio.create_task(forgotten())  # noqa: RUF006
    await is_inside.wait()
    gc.collect()
    await eventually(lambda: info(client, key) is None)
