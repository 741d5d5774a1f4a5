"""Tasks: cancellation, how a loss reaches the block, and who is inside which hold."""

import asyncio
from time import monotonic

import pytest
import redis.asyncio

import dlock
from dlock.asyncio import lock, resume
from support import PATIENCE, eventually, info, until, waiters


async def take(aclient, key, **options):
    async with lock(aclient, key, **options) as hold:
        return hold.token


async def test_a_loss_cancels_the_block_and_becomes_an_error(client, aclient, key):
    with pytest.raises(dlock.LockLost):
        async with asyncio.timeout(PATIENCE), lock(aclient, key, lease_ms=600):
            client.delete(key)
            await asyncio.Event().wait()
    assert asyncio.current_task().cancelling() == 0


async def test_another_cancellation_is_not_taken_for_the_loss(client, aclient, key):
    async def work():
        async with lock(aclient, key, lease_ms=600):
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
        async with lock(aclient, key, lease_ms=600, on_lost=told.put) as hold:
            client.delete(key)
            assert await asyncio.wait_for(told.get(), PATIENCE) is hold
            await asyncio.sleep(0)
            finished = True
    assert finished


@pytest.mark.parametrize("wait_ms", [0, None])
async def test_cancellation_at_any_step_leaves_nothing(client, aclient, key, wait_ms):
    await take(aclient, key, wait_ms=wait_ms)
    cancelled = 0
    for steps in list(range(30)) * 3:
        task = asyncio.create_task(take(aclient, key, wait_ms=wait_ms, lease_ms=600_000))
        for _ in range(steps):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        cancelled += task.cancelled()
        await eventually(lambda: info(client, key) is None)
    assert cancelled > 3


async def test_a_cancelled_command_costs_no_other_waiter_its_place(client, aclient, key):
    def connections():
        return {each["id"] for each in client.client_list()}

    async with lock(aclient, key):
        first = asyncio.create_task(take(aclient, key))
        await eventually(lambda: waiters(client, key) == 1)
        [place] = [c["id"] for c in client.client_list() if c["cmd"] == "dlock.acquire"][-1:]
        second = asyncio.create_task(take(aclient, key))
        await asyncio.sleep(0)  # It has sent its command, and has not read the reply.
        second.cancel()
        await asyncio.wait([second])
        assert waiters(client, key) == 1
        assert place in connections()
    await first


async def test_a_crowd_resends_at_a_bounded_rate(client, aclient, key):
    def acquires():
        return client.info("commandstats")["cmdstat_dlock.acquire"]["calls"]

    crowd = 1500
    async with lock(aclient, key):
        before, start = acquires(), monotonic()
        tasks = [asyncio.create_task(take(aclient, key, wait_ms=None)) for _ in range(crowd)]
        await eventually(lambda: acquires() >= before + 2 * crowd)
        assert crowd / (monotonic() - start) <= 250
    assert len(set(await asyncio.gather(*tasks))) == crowd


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
        return info(client, key)[b"holders"][0][b"token"]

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
    with pytest.raises(TypeError), lock(aclient, key):
        pass
    with pytest.raises(TypeError):
        async with dlock.lock(client, key):
            pass


def test_the_end_of_a_loop_releases_and_closes_everything(client, port, key):
    aclient = redis.asyncio.Redis(host="127.0.0.1", port=port, client_name=key)
    tasks = []

    async def hold_for_ever():
        async with lock(aclient, key, lease_ms=600_000):
            await asyncio.Event().wait()

    async def main():
        tasks.extend(asyncio.create_task(hold_for_ever()) for _ in range(2))
        await eventually(lambda: waiters(client, key) == 1)

    for _ in range(2):
        asyncio.run(main())
        assert info(client, key) is None
        until(lambda: all(each["name"] != key for each in client.client_list()))
