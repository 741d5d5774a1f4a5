// The stand-in follows the server's rules.
import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { setImmediate } from "node:timers/promises";
import { type Hold, LockBusy, LockDeadlock, StandIn } from "redis-dlock/testing";
import { onBoth } from "./both.mjs";
import { LONG, lost, newKey } from "./support.mjs";

const TRY = { waitMs: 0 };
const WAIT = { waitMs: LONG };

onBoth("waiters of two clients run alone, in order, with rising tokens", async (locks, server) => {
  const [key, other] = [newKey(), await server.connect()];
  const unblock = await server.block(key);
  const [steps, tokens, tasks]: [number[], number[], Promise<void>[]] = [[], [], []];
  for (const index of [0, 1, 2, 3]) {
    const work = async ({ token }: Hold) => {
      steps.push(index);
      tokens.push(token);
      await locks.inspect(key);
      steps.push(index);
    };
    tasks.push((index % 2 ? other : locks).lock(key, work, WAIT));
    await server.untilWaiters(key, index + 1);
  }
  await Promise.all([unblock(), ...tasks]);
  assert.deepEqual(steps, [0, 0, 1, 1, 2, 2, 3, 3]);
  assert.ok(tokens.every((token, index) => token > (tokens[index - 1] ?? 2 ** 32)));
});

onBoth("labels show in a status and in a busy error", async ({ acquire, inspect }, server) => {
  const key = newKey();
  assert.deepEqual(await inspect(key), { holders: [], waiters: [] });
  const hold = await acquire(key, { label: "job#7", leaseMs: LONG });
  await assert.rejects(acquire(key, { waitMs: 20 }), { name: "LockBusy", message: /#job#7$/ });
  const waiting = acquire(key, WAIT);
  await server.untilWaiters(key, 1);
  const { holders, waiters } = await inspect(key);
  assert.ok(holders[0] && waiters[0]);
  const { heldMs, timeLeftMs, ...rest } = holders[0];
  const { owner, token } = hold;
  assert.deepEqual(rest, { owner, token, label: "job#7", revoked: false });
  assert.ok(heldMs >= 15 && Math.abs(heldMs + timeLeftMs - LONG) <= 5);
  assert.ok(waiters[0].waitedMs < heldMs);
  await hold.release();
  await using next = await waiting;
  assert.deepEqual([waiters[0].owner, waiters[0].label], [next.owner, ""]);
});

onBoth("only a nested reader goes ahead of a writer", async ({ acquire }, server) => {
  const key = newKey();
  const first = await acquire(key);
  await assert.rejects(acquire(key, { shared: true, ...TRY }), LockBusy);
  await first.downgrade();
  await (await acquire(key, { shared: true, ...TRY })).release();
  const writer = acquire(key, WAIT);
  await server.untilWaiters(key, 1);
  await assert.rejects(acquire(key, { shared: true, ...TRY }), LockBusy);
  await (await acquire(key, { shared: true, inside: first })).release();
  await first.release();
  await (await writer).release();
});

onBoth("weights add up to the limit", async ({ acquire }) => {
  const key = newKey();
  await using _heavy = await acquire(key, { limit: 5, weight: 3 });
  await assert.rejects(acquire(key, { limit: 5, weight: 3, ...TRY }), LockBusy);
  await using _light = await acquire(key, { limit: 5, weight: 2, ...TRY });
});

onBoth("several keys are taken and lost together", async ({ acquire }, server) => {
  const [free, busy] = [newKey(), newKey()];
  const unblock = await server.block(busy);
  const waiting = acquire([free, busy], WAIT);
  await server.untilWaiters(free, 1);
  assert.equal(await server.isHeld(free), false);
  await assert.rejects(acquire(free, TRY), LockBusy);
  await unblock();
  const hold = await waiting;
  await Promise.all([once(hold.signal, "abort"), server.lose(busy)]);
  await assert.rejects(hold.release(), lost);
  assert.equal(await server.isHeld(free), false);
});

onBoth("the wait that closes a cycle is a deadlock", async ({ acquire }, server) => {
  const [a, b] = [newKey(), newKey()];
  await using first = await acquire(a);
  const second = await acquire(b);
  const waiting = acquire(b, { inside: first, ...WAIT });
  await server.untilWaiters(b, 1);
  await assert.rejects(acquire(a, { inside: second, ...TRY }), LockBusy);
  await assert.rejects(acquire(a, { inside: second }), LockDeadlock);
  await second.release();
  await (await waiting).release();
});

onBoth("a minimum hold outlasts a release, and a cap ends a hold", async ({ acquire, lock }) => {
  const [kept, capped] = [newKey(), newKey()];
  await lock(kept, () => {}, { minHoldMs: LONG });
  await assert.rejects(acquire(kept, TRY), LockBusy);
  const hold = await acquire(capped, { leaseMs: 600, maxHoldMs: 900 });
  await using _next = await acquire(capped, WAIT);
  assert.equal(hold.timeLeftMs(), 0);
  await assert.rejects(hold.release(), lost);
});

test("a holder has been told when lose resolves", async (t) => {
  const standIn = new StandIn();
  const { lock, close } = await standIn.connect();
  t.after(close);
  for (const isPolling of [false, true]) {
    const work = async ({ signal }: Hold) => {
      if (isPolling) await setImmediate();
      await standIn.lose("key");
      assert.ok(signal.aborted);
    };
    await assert.rejects(lock("key", work), lost);
  }
});

test("two stand-ins share nothing", async (t) => {
  new StandIn().block("key");
  const { lock, close } = await new StandIn().connect();
  t.after(close);
  assert.equal(await lock("key", () => "ran", TRY), "ran");
});
