"""How a campaign ends, and how a leader's code is stopped, on the server and on the stand-in."""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import dlock
from dlock import Candidate, inspect, leader, lock
from support import PATIENCE, eventually, until

pytestmark = pytest.mark.usefixtures("server_or_stand_in")


@pytest.fixture
def lose(server_or_stand_in, client):
    return server_or_stand_in.lose if server_or_stand_in else client.delete


def test_a_leader_that_returns_resigns(client, key):
    seen = []
    candidate = Candidate(client, key, "a#b")
    candidate.campaign(lambda hold, stop: seen.append((leader(client, key), hold, stop.wait(0))))
    ((who, hold, has_stopped),) = seen
    assert who == dlock.Leader("a#b", hold.token) and not has_stopped
    assert leader(client, key) is None
    with pytest.raises(RuntimeError):
        candidate.campaign(print)


@pytest.mark.parametrize("kind", [KeyError, dlock.LockBusy, KeyboardInterrupt])
def test_a_leaders_own_error_ends_the_campaign(client, key, kind):
    errors = [kind()]

    def lead(*_):
        raise errors.pop()

    with pytest.raises(kind):
        Candidate(client, key, "a").campaign(lead)
    assert leader(client, key) is None


def test_a_campaign_goes_on_after_a_loss_even_if_the_leader_fails(client, key, lose, caplog):
    tokens = []

    def lead(hold, stop):
        tokens.append(hold.token)
        if len(tokens) == 1:
            lose(key)
            assert stop.wait(PATIENCE)
            raise KeyError

    Candidate(client, key, "a").campaign(lead)
    assert tokens[0] < tokens[1]
    failure, loss = caplog.records
    assert failure.exc_info[0] is KeyError and loss.message.startswith("not leading: NOTHELD")


def test_a_leader_that_resigns_holds_until_its_code_has_finished(client, key):
    candidate = Candidate(client, key, "a")

    def lead(hold, stop):
        with ThreadPoolExecutor() as threads:
            helpers = [threads.submit(stop.wait) for _ in range(2)]
            candidate.resign()
            assert all(helper.result(PATIENCE) for helper in helpers)
        assert hold.renew(60_000) and leader(client, key)

    candidate.campaign(lead)
    assert leader(client, key) is None


@pytest.mark.parametrize("is_waiting", [False, True])
def test_a_standby_resigns_at_any_time(client, key, is_waiting, caplog):
    candidate = Candidate(client, key, "a")
    with ThreadPoolExecutor() as threads, lock(client, key):
        if not is_waiting:
            candidate.resign()
        campaign = threads.submit(candidate.campaign, pytest.fail)
        if is_waiting:
            until(lambda: inspect(client, key).waiters)
            candidate.resign()
        campaign.result(PATIENCE)
        until(lambda: not inspect(client, key).waiters)
    assert not caplog.records


def test_a_campaign_inside_its_own_lock_fails(client, key):
    with lock(client, key), pytest.raises(dlock.LockDeadlock):
        Candidate(client, key, "a").campaign(pytest.fail)


async def test_a_leader_is_cancelled_once(client, aclient, key, lose):
    candidate, steps = dlock.asyncio.Candidate(aclient, key, "a"), []

    async def lead(_):
        lose(key)
        try:
            await asyncio.sleep(PATIENCE)
        except asyncio.CancelledError:
            await asyncio.to_thread(candidate.resign)
            steps.append(await dlock.asyncio.leader(aclient, key))
            raise

    await candidate.campaign(lead)
    assert steps == [None]
    assert sys.version_info < (3, 11) or asyncio.current_task().cancelling() == 0


async def test_a_cancelled_campaign_releases_after_its_leader_has_finished(client, aclient, key):
    steps = []

    async def lead(_):
        try:
            steps.append("leading")
            await asyncio.sleep(PATIENCE)
        finally:
            steps.append((await dlock.asyncio.leader(aclient, key)).value)

    task = asyncio.create_task(dlock.asyncio.Candidate(aclient, key, "a").campaign(lead))
    await eventually(lambda: steps)
    task.cancel()
    await asyncio.wait([task], timeout=PATIENCE)
    assert task.cancelled() and steps == ["leading", "a"]
    assert leader(client, key) is None


async def test_a_leader_that_resigns_and_returns_leaves_no_cancellation(client, aclient, key):
    candidate = dlock.asyncio.Candidate(aclient, key, "a")

    async def lead(_):
        candidate.resign()

    await candidate.campaign(lead)
    assert await dlock.asyncio.leader(aclient, key) is None
