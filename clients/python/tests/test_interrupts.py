"""An exception, a cancellation or a failure of the runtime at any step leaves nothing behind."""

import asyncio
import gc
import itertools
import random
import signal
import sys
import threading
from contextlib import suppress

import pytest

import dlock
from support import LONG, PATIENCE, eventually, info, run_program, until, waiters

# An exception can come between the making of a coroutine and its start, or in a finalizer.
pytestmark = pytest.mark.filterwarnings(
    "ignore:coroutine .* never awaited", "ignore::pytest.PytestUnraisableExceptionWarning"
)


class Interrupt(BaseException):
    pass


def interrupt_at(step, raised):
    """A trace function that raises at that line or return of the package, or call of any code."""
    steps = itertools.count()

    def trace(frame, event, _):
        is_ours = frame.f_globals.get("__name__", "").startswith(("dlock", __name__))
        if (is_ours or event == "call") and event != "exception" and next(steps) == step:
            raised.append(Interrupt())
            raise raised[0]
        return trace

    return trace


@pytest.fixture(autouse=True)
def collect_garbage():
    yield
    gc.collect()


def block(client, key):
    return dlock.lock(client, key, lease_ms=LONG, wait_ms=PATIENCE * 1000)


def lock_object(client, key):
    return client.lock(key, blocking_timeout=PATIENCE, lock_class=dlock.Lock)


def hold_briefly(manager, work):
    with manager as hold:
        work(hold)


def interrupt_each_step(client, key, make, work=lambda _: None, prepare=lambda: None):
    hold_briefly(make(client, key), work)
    # A program may keep the exception and the lock, so their collection must not be needed.
    kept = []
    for step in itertools.count():
        clean_up, manager, raised = prepare(), make(client, key), []
        with suppress(Interrupt):
            sys.settrace(interrupt_at(step, raised))
            try:
                hold_briefly(manager, work)
            finally:
                sys.settrace(None)
        if clean_up:
            clean_up()
        kept.append((manager, raised))
        hold_briefly(make(client, key), lambda _: None)
        until(lambda: info(client, key) is None)
        if not raised:
            assert step > 100
            return


@pytest.mark.parametrize("make", [block, lock_object])
def test_an_exception_at_any_step_with_a_free_lock(client, key, make):
    interrupt_each_step(client, key, make)


def test_an_exception_at_any_step_of_a_wait_and_a_renewal(client, key):
    def be_in_the_way():
        client.execute_command("DLOCK.ACQUIRE", key, "other", LONG)
        is_over = threading.Event()

        def give_way():
            while not (waiters(client, key) or is_over.wait(0.001)):
                pass
            client.execute_command("DLOCK.RELEASE", key, "other")

        thread = threading.Thread(target=give_way)
        thread.start()
        return lambda: (is_over.set(), thread.join())

    interrupt_each_step(client, key, block, lambda hold: hold.renew(LONG), be_in_the_way)


@pytest.mark.parametrize("kind", [Interrupt, RuntimeError, TimeoutError])
def test_a_signal_handler_that_raises_at_random(client, key, kind):
    is_armed, caught = False, 0

    def handler(*_):
        if is_armed:
            raise kind

    previous = signal.signal(signal.SIGALRM, handler)
    try:
        for number in range(700):
            manager = (block, lock_object)[number % 2](client, key)
            try:
                is_armed = True
                signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-6, 4e-4))
                hold_briefly(manager, lambda _: None)
                is_armed = False
            except kind:
                is_armed, caught = False, caught + 1
            signal.setitimer(signal.ITIMER_REAL, 0)
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert caught > 10
    until(lambda: info(client, key) is None)


def test_a_time_limit_that_raises_timeouterror_ends_a_read(client, key):
    def handler(*_):
        raise TimeoutError

    hold_briefly(block(client, key), lambda _: None)
    previous = signal.signal(signal.SIGALRM, handler)
    try:
        client.client_pause(LONG, all=False)
        with pytest.raises(TimeoutError):
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            hold_briefly(block(client, key), lambda _: None)
    finally:
        signal.signal(signal.SIGALRM, previous)
        client.client_unpause()


def test_threads_that_cannot_start_for_a_while(key):
    program = """
        import _thread, itertools
        start, failures = _thread.start_new_thread, itertools.cycle([True, False])
        def unreliable(*args):
            if next(failures):
                raise RuntimeError("can't start new thread")
            return start(*args)
        _thread.start_new_thread = unreliable
        try:
            dlock.lock(client, key).__enter__()
        except RuntimeError:
            assert info(client, key) is None
        with dlock.lock(client, key, lease_ms=1500):
            until(lambda: held_ms(client, key) > 1600)
    """
    run_program(key, program)


@pytest.mark.parametrize("is_busy", [False, True])
@pytest.mark.parametrize("cancels", [1, 3])
@pytest.mark.parametrize("is_object", [False, True])
async def test_a_cancellation_at_any_step(client, aclient, key, is_busy, cancels, is_object):
    async def work(manager):
        async with manager:
            await asyncio.sleep(0)

    def make():
        if is_object:
            return aclient.lock(key, lock_class=dlock.asyncio.Lock)
        return dlock.asyncio.lock(aclient, key, lease_ms=LONG, wait_ms=None)

    await work(make())
    kept = []
    for steps in itertools.count():
        if is_in_the_way := is_busy:
            client.execute_command("DLOCK.ACQUIRE", key, "other", LONG)
        task = asyncio.create_task(work(manager := make()))
        kept.append((task, manager))
        for _ in range(steps):
            await asyncio.sleep(0)
            # This round trip also lets the server answer, so that the steps are the same each time.
            if waiters(client, key) and is_in_the_way:
                is_in_the_way = client.execute_command("DLOCK.RELEASE", key, "other")
        for _ in range(cancels):
            task.cancel()
            await asyncio.sleep(0)
        await asyncio.wait([task])
        if is_in_the_way:
            client.execute_command("DLOCK.RELEASE", key, "other")
        await eventually(lambda: info(client, key) is None)
        if not task.cancelled():
            assert task.result() is None and steps > 3
            return
