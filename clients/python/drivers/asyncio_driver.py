"""Drives `dlock.asyncio` with a task for each request."""

import asyncio
import os
import sys
from contextlib import AsyncExitStack

from protocol import connect, guard, leader_words, numbers, parse, report, say, status_words

import dlock.asyncio

client = connect(".asyncio")
# By ID: the requests for the task that took the hold, its open blocks, and the hold.
inboxes, blocks, holds = {}, {}, {}
# The tasks of the acquires that have not answered yet.
waiting = {}
candidates = {}
running = set()


async def enter(name, request):
    block = guard(dlock.asyncio, client, request, on_lost=lambda _: say(name, "lost"))
    holds[name] = await blocks.setdefault(name, AsyncExitStack()).enter_async_context(block)
    return holds[name]


async def acquire(name, request):
    waiting[name] = asyncio.current_task()
    try:
        hold = await enter(name, request)
    except asyncio.CancelledError:
        return "error", "cancelled"
    finally:
        del waiting[name]
    return "held", hold.token, hold.owner


async def many(name, request):
    for index in range(int(request["count"])):
        await enter(name, request | {"keys": f"{request['prefix']}{index}"})
    return ("held",)


async def release(name, _):
    await blocks.pop(name).aclose()
    return ("released",)


async def detach(name, _):
    holds[name].detach()
    await blocks[name].aclose()
    return ("detached",)


async def downgrade(name, _):
    await holds[name].downgrade()
    return ("downgraded",)


async def left(name, _):
    return ("error", "lost") if holds[name].lost else ("left", holds[name].left_ms)


async def count(_, request):
    async def work():
        for _ in range(int(request["rounds"])):
            async with guard(dlock.asyncio, client, {"wait": "forever"} | request):
                value = int(await client.get(request["counter"]) or 0)
                await client.set(request["counter"], value + 1)

    await asyncio.gather(*(work() for _ in range(int(request["workers"]))))
    return ("counted",)


async def inspect(_, request):
    return status_words(await dlock.asyncio.inspect(client, request["keys"], **numbers(request)))


async def leader(_, request):
    return leader_words(await dlock.asyncio.leader(client, request["keys"], **numbers(request)))


async def campaign(name, request):
    async def lead(hold):
        say(name, "leading", hold.token, await client.incr(f"{hold.key}:leaders"))
        try:
            await asyncio.Future()
        finally:
            await client.decr(f"{hold.key}:leaders")
            say(name, "stopped")

    key, value = request["keys"], request["value"]
    candidates[name] = dlock.asyncio.Candidate(client, key, value, **numbers(request))
    await candidates[name].campaign(lead)
    return ("resigned",)


VERBS = {f.__name__: f for f in (acquire, many, release, detach, downgrade, left, count)}
VERBS |= {f.__name__: f for f in (inspect, leader, campaign)}
VERBS["resume"] = acquire


async def answer(name, verb, request):
    try:
        say(name, *await VERBS[verb](name, request))
    except Exception as error:
        report(name, error)


async def serve(inbox):
    """One task takes a hold and all that are nested in it."""
    while True:
        await answer(*await inbox.get())


async def cancel(name):
    if name in waiting:
        waiting[name].cancel()


async def resign(name):
    candidates[name].resign()


def start(job):
    task = asyncio.create_task(job)
    running.add(task)
    task.add_done_callback(running.discard)


async def main():
    lines = asyncio.StreamReader(limit=2**24)
    protocol = asyncio.StreamReaderProtocol(lines)
    await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, sys.stdin)
    say("ready")
    async for line in lines:
        name, verb, request = parse(line.decode())
        if verb == "cancel":
            start(cancel(name))  # As a task, so that it comes after the start of its acquire.
        elif verb == "resign":
            start(resign(name))
        elif verb not in ("acquire", "resume"):
            start(answer(name, verb, request))
        else:
            inboxes[name] = inboxes[request["inside"]] if "inside" in request else asyncio.Queue()
            inboxes[name].put_nowait((name, verb, request))
            if "inside" not in request:
                start(serve(inboxes[name]))
    os._exit(0)  # Without waiting for the tasks that still wait for locks.


asyncio.run(main())
