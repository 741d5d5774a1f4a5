"""What becomes of a hold when its thread, its task, its loop or its program ends."""

import asyncio
import gc
import threading

import pytest

import dlock
from support import (
    HERE,
    LONG,
    AsyncClient,
    Client,
    connections,
    eventually,
    held_ms,
    info,
    run_program,
    until,
    waiters,
)


def expiries(client):
    return client.info("dlock")["dlock_expiries"]


def test_the_hold_of_a_thread_that_has_ended_runs_out(client, key, monkeypatch):
    monkeypatch.setattr("dlock._lock_class.LEASE_MS", 600)
    lock, before = client.lock(key, lock_class=dlock.Lock), expiries(client)
    for take in (lock.acquire, lambda: dlock.lock(client, key, lease_ms=600).__enter__()):
        thread = threading.Thread(target=take)
        thread.start()
        thread.join()
        until(lambda: info(client, key) is None)
    until(lambda: expiries(client) >= before + 2)


async def test_the_hold_of_a_task_that_has_ended_runs_out(client, aclient, key, monkeypatch):
    async def take():
        assert await lock.acquire()

    monkeypatch.setattr("dlock._lock_class.LEASE_MS", 600)
    lock = aclient.lock(key, lock_class=dlock.asyncio.Lock)
    await asyncio.create_task(take())
    await eventually(lambda: info(client, key) is None)


def test_a_hold_that_another_thread_can_release_is_renewed(client, key, monkeypatch):
    monkeypatch.setattr("dlock._lock_class.LEASE_MS", 1_500)
    lock = client.lock(key, thread_local=False, lock_class=dlock.Lock)
    thread = threading.Thread(target=lock.acquire)
    thread.start()
    thread.join()
    until(lambda: held_ms(client, key) > 1_600)
    lock.release()


def test_an_exit_releases_only_what_has_stopped(client, key):
    program = """
        def take(name, **options):
            return dlock.lock(client, key + name, lease_ms=LONG).__enter__()
        kept = take("main")
        take("dropped")
        take("detached").detach()
        client.lock(key + "object", lock_class=dlock.Lock).acquire()
        client.lock(key + "timeout", timeout=600, lock_class=dlock.Lock).acquire()
        threading.Thread(target=take, args=["thread"]).start()
        is_inside = threading.Event()
        def work():
            with dlock.lock(client, key + "daemon", lease_ms=LONG):
                is_inside.set()
                time.sleep(600)
        threading.Thread(target=work, daemon=True).start()
        is_inside.wait()
        until(lambda: info(client, key + "thread"))
    """
    run_program(key, program)
    names = "main", "dropped", "detached", "object", "timeout", "thread", "daemon"
    assert [name for name in names if info(client, key + name)] == ["detached", "timeout", "daemon"]


def test_the_end_of_a_loop_releases_and_closes_everything(client, key):
    kept = []

    async def hold_for_ever(aclient):
        async with dlock.asyncio.lock(aclient, key, lease_ms=LONG):
            await asyncio.Event().wait()

    async def generator(aclient):
        async with dlock.asyncio.lock(aclient, key + "generator", lease_ms=LONG):
            try:
                yield
            finally:
                await asyncio.sleep(0.05)
                kept.append(info(client, key + "generator") is not None)

    async def main():
        async with AsyncClient(**HERE, client_name=key) as aclient:
            kept.extend(asyncio.create_task(hold_for_ever(aclient)) for _ in range(2))
            kept.append(await dlock.asyncio.lock(aclient, key + "2", lease_ms=LONG).__aenter__())
            kept.append(suspended := generator(aclient))
            await anext(suspended)
            await eventually(lambda: waiters(client, key) == 1)

    for _ in range(2):
        asyncio.run(main())
        assert kept[-1] is True
        assert client.exists(key, key + "2", key + "generator") == 0
        until(lambda: connections(client, key) == 0)


@pytest.mark.parametrize("ending", ["", "loop.close()", "loop.close(); asyncio.run(main())"])
def test_a_loop_that_is_not_shut_down_makes_no_noise(key, ending):
    program = f"""
        async def main():
            async with AsyncClient(**HERE) as aclient, dlock.asyncio.lock(aclient, key):
                await eventually(lambda: client.info("clients")["blocked_clients"])
                await asyncio.sleep(0.3)
        loop = asyncio.new_event_loop()
        loop.run_until_complete(main())
        {ending}
    """
    run_program(key, program)


def test_connections_end_with_the_client(client, key):
    own = Client(**HERE, client_name=key)
    with dlock.lock(own, key):
        assert connections(client, key) > 0
    del own
    until(lambda: (gc.collect(), connections(client, key))[1] == 0)


@pytest.mark.parametrize("before", ["", "with dlock.lock(client, key): pass"])
def test_gevent_may_patch_after_the_import(key, before):
    program = f"""
        import warnings
        warnings.simplefilter("ignore")  # gevent would rather come before the import of ssl.
        {before}
        from gevent import monkey
        monkey.patch_all()
        import gevent
        client, order = Client(**HERE), []
        def work(number):
            with lock:
                order.append(number)
        lock = client.lock(key, lock_class=dlock.Lock)
        with dlock.lock(client, key, lease_ms=1500):
            greenlets = []
            for number in range(3):
                greenlets.append(gevent.spawn(work, number))
                until(lambda: waiters(client, key) == number + 1)
            greenlets[1].kill()
            until(lambda: waiters(client, key) == 2 and held_ms(client, key) > 1600)
        gevent.joinall(greenlets, raise_error=True)
        assert order == [0, 2] and info(client, key) is None
        gevent.wait()
    """
    run_program(key, program)
