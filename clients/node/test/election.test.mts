import assert from "node:assert/strict";
import { getEventListeners, once } from "node:events";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { LockUnavailable, type Term } from "redis-dlock";
import { onBoth } from "./both.mjs";
import { admin, LONG, newKey, open } from "./support.mjs";

const untilStopped = ({ signal }: Term) => sleep(LONG, undefined, { signal });
const neverLeads = () => assert.fail("it must not lead");

onBoth("a leader that resigns keeps the lead until its code ends", async (locks, server) => {
  const [key, resignation] = [newKey(), new AbortController()];
  const { signal } = resignation;
  const leaders: unknown[] = [];
  const note = async () => leaders.push((await locks.leader(key))?.value);
  let next: Promise<void> | undefined;
  const lead = async (term: Term) => {
    assert.deepEqual(await locks.leader(key), { value: "first", token: term.token });
    next = locks.campaign(key, "second", note);
    await server.untilWaiters(key, 1);
    resignation.abort();
    await untilStopped(term).finally(note);
  };
  await locks.campaign(key, "first", lead, { signal });
  await next;
  await note();
  assert.deepEqual(leaders, ["first", "second", undefined]);
  assert.equal(getEventListeners(signal, "abort").length, 0);
});

onBoth("a standby resigns, and a plain holder is no leader", async (locks, server) => {
  const [key, resignation] = [newKey(), new AbortController()];
  await server.block(key);
  const standby = locks.campaign(key, "a", neverLeads, { signal: resignation.signal });
  await server.untilWaiters(key, 1);
  assert.equal(await locks.leader(key), undefined);
  resignation.abort();
  await standby;
  await server.untilWaiters(key, 0);
});

onBoth("a loss starts another term, however the code ends", async ({ campaign }, server) => {
  const key = newKey();
  const tokens = new Set<number>();
  await campaign(key, "a", async ({ token, signal }) => {
    if (tokens.add(token).size === 3) return;
    await Promise.all([once(signal, "abort"), server.lose(key)]);
    if (tokens.size === 2) throw new Error("the database refused the token");
  });
  assert.equal(tokens.size, 3);
});

onBoth("an error of the leader's own ends the campaign", async ({ campaign }, server) => {
  // An error of this kind would pass if it came from the wait.
  const [key, failure] = [newKey(), new LockUnavailable("from another lock")];
  for (const isResigning of [false, true]) {
    const resignation = new AbortController();
    const lead = () => {
      if (isResigning) resignation.abort();
      throw failure;
    };
    await assert.rejects(campaign(key, "a", lead, { signal: resignation.signal }), failure);
    assert.equal(await server.isHeld(key), false);
  }
});

onBoth("close ends a leader's campaign and a standby's", async ({ campaign, close }, server) => {
  const [key, closed] = [newKey(), { name: "LockUnavailable", message: /closed/ }];
  let standby: Promise<void> | undefined;
  const lead = async (term: Term) => {
    standby = assert.rejects(campaign(key, "b", neverLeads), closed);
    await server.untilWaiters(key, 1);
    void close();
    await untilStopped(term);
  };
  await assert.rejects(campaign(key, "a", lead), closed);
  await Promise.all([standby, close()]);
  assert.equal(await server.isHeld(key), false);
});

test("a revoked holder is no leader", async (t) => {
  const { acquire, leader } = await open(t);
  const key = newKey();
  const { token } = await acquire(key, { label: "leader:a" });
  assert.deepEqual(await leader(key), { value: "a", token });
  await admin.call("DLOCK.REVOKE", key);
  assert.equal(await leader(key), undefined);
});

test("a campaign rejects bad arguments", async (t) => {
  const { campaign } = await open(t);
  const key = newKey();
  await assert.rejects(campaign([key] as never, "a", neverLeads), TypeError);
  await assert.rejects(campaign(key, 1 as never, neverLeads), TypeError);
  await assert.rejects(campaign(key, "a", undefined as never), /lead must be/);
  for (const settings of [{ shared: true }, { signal: new AbortController() }]) {
    await assert.rejects(campaign(key, "a", neverLeads, settings as never), TypeError);
  }
});
