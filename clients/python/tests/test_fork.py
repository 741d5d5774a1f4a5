"""Each test runs a program, since a child of the test runner would go on with its tests."""

import subprocess

import dlock
from support import PATIENCE, command, info, run_program, until, waiters


def test_a_child_that_exits_spares_its_parents_locks(key):
    program = """
        with dlock.lock(client, key) as hold, client.lock(key + "2", lock_class=dlock.Lock):
            if (child := os.fork()) == 0:
                assert hold.left_ms == 0
                sys.exit(0)
            assert os.waitpid(child, 0)[1] == 0
            assert client.exists(key, key + "2") == 2
    """
    run_program(key, program)


def test_a_child_renews_its_own_holds_and_waits_for_its_parent(key):
    program = """
        with dlock.lock(client, key):
            if (child := os.fork()) == 0:
                with dlock.lock(client, key, lease_ms=1500):
                    until(lambda: held_ms(client, key) > 1600)
                os._exit(0)
            until(lambda: waiters(client, key))
        assert os.waitpid(child, 0)[1] == 0
    """
    run_program(key, program)


def test_a_child_spares_an_asyncio_hold(key):
    program = """
        async def main():
            aclient = AsyncClient(**HERE)
            async with dlock.asyncio.lock(aclient, key) as hold:
                if child := os.fork():
                    assert os.waitpid(child, 0)[1] == 0
                    await hold.renew(1000)
            if not child:
                os._exit(0)
            await aclient.connection_pool.disconnect()
        asyncio.run(main())
    """
    run_program(key, program)


def test_a_child_does_not_keep_its_dead_parent_in_a_queue(client, key):
    program = """
        threading.Thread(target=dlock.lock(client, key, wait_ms=None).__enter__).start()
        input()
        if os.fork() == 0:
            sys.stdin.read()
        os._exit(0)
    """
    with (
        dlock.lock(client, key),
        subprocess.Popen(command(key, program), stdin=subprocess.PIPE, bufsize=0) as parent,
    ):
        until(lambda: waiters(client, key) == 1)
        parent.stdin.write(b"\n")
        assert parent.wait(PATIENCE) == 0
        until(lambda: waiters(client, key) == 0)
    assert info(client, key) is None
