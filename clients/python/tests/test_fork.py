"""Each test runs a program, since a child of the test runner would go on with its tests."""

import subprocess
import sys
import textwrap

import dlock
from support import PATIENCE, info, until, waiters

PRELUDE = """
import asyncio, os, sys, threading, dlock, redis, redis.asyncio
port, key = int(sys.argv[1]), sys.argv[2]
client = redis.Redis("127.0.0.1", port)
"""


def command(port, key, program):
    return [sys.executable, "-c", PRELUDE + textwrap.dedent(program), str(port), key]


def test_a_child_that_exits_spares_its_parents_locks(port, key):
    program = """
        with dlock.lock(client, key) as hold, client.lock(key + "2", lock_class=dlock.Lock):
            if (child := os.fork()) == 0:
                assert hold.left_ms == 0
                sys.exit(0)
            assert os.waitpid(child, 0)[1] == 0
            assert client.exists(key, key + "2") == 2
    """
    subprocess.run(command(port, key, program), check=True, timeout=PATIENCE)


def test_a_child_renews_its_own_holds_and_waits_for_its_parent(port, key):
    program = """
        from time import sleep
        def field(name):
            info = client.execute_command("DLOCK.INFO", key)
            return (info | info[b"holders"][0])[name]
        with dlock.lock(client, key):
            if (child := os.fork()) == 0:
                with dlock.lock(client, key, lease_ms=1000):
                    while field(b"held_ms") < 1200:
                        sleep(0.01)
                os._exit(0)
            while field(b"waiter_count") == 0:
                sleep(0.01)
        assert os.waitpid(child, 0)[1] == 0
    """
    subprocess.run(command(port, key, program), check=True, timeout=PATIENCE)


def test_a_child_spares_an_asyncio_hold(port, key):
    program = """
        async def main():
            aclient = redis.asyncio.Redis(host="127.0.0.1", port=port)
            async with dlock.asyncio.lock(aclient, key) as hold:
                if child := os.fork():
                    assert os.waitpid(child, 0)[1] == 0
                    await hold.renew(1000)
            if not child:
                os._exit(0)
        asyncio.run(main())
    """
    subprocess.run(command(port, key, program), check=True, timeout=PATIENCE)


def test_a_child_does_not_keep_its_dead_parent_in_a_queue(client, port, key):
    program = """
        threading.Thread(target=dlock.lock(client, key, wait_ms=None).__enter__).start()
        input()
        if os.fork() == 0:
            sys.stdin.read()
        os._exit(0)
    """
    with (
        dlock.lock(client, key),
        subprocess.Popen(command(port, key, program), stdin=subprocess.PIPE, bufsize=0) as parent,
    ):
        until(lambda: waiters(client, key) == 1)
        parent.stdin.write(b"\n")
        assert parent.wait(PATIENCE) == 0
        until(lambda: waiters(client, key) == 0)
    assert info(client, key) is None
