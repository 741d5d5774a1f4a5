"""Drives `dlock` with a thread for each request."""

import os
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from threading import Thread

from protocol import connect, guard, leader_words, numbers, parse, report, say, status_words

import dlock

client = None
# By ID: the thread that took the hold, its open blocks, and the hold.
threads, blocks, holds = {}, {}, {}
# By ID: the future of a candidate, since `resign` can come before its thread has made it.
candidates = {}


def enter(name, request):
    block = guard(dlock, client, request, on_lost=lambda _: say(name, "lost"))
    holds[name] = blocks.setdefault(name, ExitStack()).enter_context(block)
    return holds[name]


def acquire(name, request):
    hold = enter(name, request)
    return "held", hold.token, hold.owner


def many(name, request):
    for index in range(int(request["count"])):
        enter(name, request | {"keys": f"{request['prefix']}{index}"})
    return ("held",)


def release(name, _):
    threads.pop(name, None)
    blocks.pop(name).close()
    return ("released",)


def detach(name, _):
    holds[name].detach()
    blocks[name].close()
    return ("detached",)


def downgrade(name, _):
    holds[name].downgrade()
    return ("downgraded",)


def left(name, _):
    return ("error", "lost") if holds[name].lost else ("left", holds[name].left_ms)


def count(_, request):
    def work(_):
        for _ in range(int(request["rounds"])):
            with guard(dlock, client, {"wait": "forever"} | request):
                client.set(request["counter"], int(client.get(request["counter"]) or 0) + 1)

    workers = int(request["workers"])
    with ThreadPoolExecutor(workers) as pool:
        list(pool.map(work, range(workers)))
    return ("counted",)


def fork(name, request):
    if (child := os.fork()) == 0:
        status = 1
        try:
            blocks[name].close()
            with guard(dlock, client, request):
                pass
            status = 0
        finally:
            os._exit(status)
    if status := os.waitpid(child, 0)[1]:
        raise ChildProcessError(f"the child ended with status {status}")
    return ("forked",)


def inspect(_, request):
    return status_words(dlock.inspect(client, request["keys"], **numbers(request)))


def leader(_, request):
    return leader_words(dlock.leader(client, request["keys"], **numbers(request)))


def campaign(name, request):
    def lead(hold, stop):
        say(name, "leading", hold.token, client.incr(f"{hold.key}:leaders"))
        stop.wait()
        client.decr(f"{hold.key}:leaders")
        say(name, "stopped")

    candidate = dlock.Candidate(client, request["keys"], request["value"], **numbers(request))
    candidates[name].set_result(candidate)
    candidate.campaign(lead)
    return ("resigned",)


VERBS = {f.__name__: f for f in (acquire, many, release, detach, downgrade, left, count, fork)}
VERBS |= {f.__name__: f for f in (inspect, leader, campaign)}
VERBS["resume"] = acquire


def answer(name, verb, request):
    try:
        say(name, *VERBS[verb](name, request))
    except Exception as error:
        if verb in ("acquire", "resume"):
            threads.pop(name, None)
        report(name, error)


def main():
    global client
    client = connect()
    say("ready")
    for line in sys.stdin:
        name, verb, request = parse(line)
        if verb in ("acquire", "resume"):
            threads[name] = threads.get(request.get("inside")) or ThreadPoolExecutor(1)
        if verb == "campaign":
            candidates[name] = Future()
        if verb == "resign":
            candidates[name].add_done_callback(lambda made: made.result().resign())
        elif verb in ("acquire", "resume", "fork"):
            threads[name].submit(answer, name, verb, request)
        else:
            Thread(target=answer, args=(name, verb, request), daemon=True).start()
    os._exit(0)  # Without waiting for the threads that still wait for locks.


main()
