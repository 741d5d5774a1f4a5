import assert from "node:assert/strict";
import { getEventListeners, once } from "node:events";
import { createRequire } from "node:module";
import { test } from "node:test";
import { inspect } from "node:util";
import {
  LockBusy,
  LockDeadlock,
  LockDenied,
  LockGrace,
  LockLost,
  type LockSettings,
} from "redis-dlock";
import { connectLock } from "redis-dlock/ioredis";
import { onBoth } from "./both.mjs";
import { Redis } from "./libraries.mjs";
import { admin, host, isHeld, LONG, lost, newKey, open, port, until } from "./support.mjs";

function blockEventLoop(ms: number): void {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
}

test("import and require give the same classes from every entry point", async () => {
  for (const name of [
    "redis-dlock",
    "redis-dlock/ioredis",
    "redis-dlock/iovalkey",
    "redis-dlock/node-redis",
    "redis-dlock/testing",
  ]) {
    assert.equal(createRequire(import.meta.url)(name).LockBusy, LockBusy);
    assert.equal((await import(name)).LockBusy, LockBusy);
  }
  assert.ok(new LockGrace() instanceof LockBusy);
});

onBoth("lock gives the work's result or its error, and releases", async (locks, server) => {
  const { lock } = locks;
  const key = newKey();
  assert.equal(await lock(key, ({ renew }) => renew(LONG)), LONG);
  assert.equal(await server.isHeld(key), false);

  const failure = new Error("the work failed");
  const isFailure = (error: unknown) => error === failure;
  const fail = () => Promise.reject(failure);
  await assert.rejects(lock(key, fail), isFailure);
  assert.equal(await server.isHeld(key), false);
  const loseAndFail = () => server.lose(key).then(fail);
  await assert.rejects(lock(key, loseAndFail), isFailure);
});

onBoth("await using releases, unless the hold was released or detached", async (locks, server) => {
  const { acquire, resume } = locks;
  const key = newKey();
  {
    await using _hold = await acquire(key);
    assert.equal(await server.isHeld(key), true);
  }
  assert.equal(await server.isHeld(key), false);

  const handOff = async () => {
    await using hold = await acquire(key);
    hold.detach();
    return hold;
  };
  const { owner, token, timeLeftMs, renew } = await handOff();
  assert.equal(timeLeftMs(), 0);
  await assert.rejects(renew(LONG), lost);
  await using resumed = await resume(key, owner, token);
  await server.lose(key);
  await assert.rejects(resumed.release(), lost);
});

test("a downgrade of several keys lets readers in, and a loss of any is still told", async (t) => {
  const { acquire } = await open(t);
  const keys = [newKey(), newKey()] as const;
  const hold = await acquire(keys, { leaseMs: LONG, autoRenew: false });
  await hold.downgrade();
  await (await acquire(keys, { shared: true, waitMs: 0 })).release();
  assert.ok(hold.timeLeftMs() > LONG / 2);
  await Promise.all([once(hold.signal, "abort"), admin.call("DLOCK.REVOKE", keys[0])]);
  await assert.rejects(hold.downgrade(), lost);
  await assert.rejects(hold.release(), lost);
  assert.equal(await admin.exists(...keys), 0);
});

test("a hold that nobody can release runs out, and no other", async (t) => {
  const { acquire, lock } = await open(t);
  const [dropped, kept, working] = [newKey(), newKey(), newKey()];
  const { release } = await acquire(kept, { leaseMs: LONG });
  const work = await new Promise<AbortSignal>((started) => {
    void lock(working, ({ signal }) => new Promise(() => started(signal)));
  });
  const { signal } = await acquire(dropped, { leaseMs: 2000 });
  await until("the hold to be collected", async () => {
    assert.ok(globalThis.gc, "this needs --expose-gc");
    globalThis.gc();
    return signal.aborted;
  });
  assert.match(signal.reason.message, /dropped/);
  await until("its lease to run out", async () => !(await isHeld(dropped)));
  assert.equal(work.aborted, false);
  await release();
});

onBoth("a limit reaches the server, and a cap limits the lease", async (locks) => {
  const { acquire } = locks;
  const key = newKey();
  const settings = { waitMs: 0, limit: 2, maxHoldMs: 20_000 };
  await using first = await acquire(key, settings);
  await using _second = await acquire(key, settings);
  await assert.rejects(acquire(key, settings), LockBusy);
  assert.ok(first.timeLeftMs() < 20_000);
});

onBoth(
  "one signal cancels many waits with its reason, and keeps no listener",
  async (locks, server) => {
    const { acquire } = locks;
    const key = newKey();
    const unblock = await server.block(key);
    const controller = new AbortController();
    const { signal } = controller;
    const isReason = (error: unknown) => error === signal.reason;
    const waits = Array.from({ length: 50 }, () =>
      assert.rejects(acquire(key, { waitMs: Infinity, signal }), isReason),
    );
    await server.untilWaiters(key, 50);
    assert.equal(getEventListeners(signal, "abort").length, 1);
    controller.abort(new Error("enough"));
    await Promise.all(waits);
    await server.untilWaiters(key, 0);
    assert.equal(getEventListeners(signal, "abort").length, 0);
    await unblock();
    await assert.rejects(acquire(key, { signal }), isReason);
    assert.equal(await server.isHeld(key), false);
  },
);

onBoth("a signal that aborts while the acquire is on its way leaves nothing", async (locks) => {
  const { acquire, lock } = locks;
  const key = newKey();
  const controller = new AbortController();
  const acquired = acquire(key, { leaseMs: LONG, signal: controller.signal });
  controller.abort();
  await assert.rejects(acquired, { name: "AbortError" });
  await lock(key, () => {}, { waitMs: 30_000 });
});

onBoth("without autoRenew the lease runs out, and the hold's signal aborts", async (locks) => {
  const { acquire } = locks;
  const hold = await acquire(newKey(), { leaseMs: 600, autoRenew: false });
  await once(hold.signal, "abort");
  assert.ok(hold.signal.reason instanceof LockLost);
  assert.throws(hold.detach, lost);
  await assert.rejects(hold.renew(LONG), lost);
  await assert.rejects(hold.release(), lost);
});

onBoth("short renewals by the holder do not put off those in the background", async (locks) => {
  const { acquire } = locks;
  await using hold = await acquire(newKey(), { leaseMs: 2000 });
  const end = performance.now() + 2500;
  await until("a lease to pass", async () => (await hold.renew(1)) > 0 && performance.now() > end);
});

onBoth("work that blocks the event loop past its lease has lost the hold", async (locks) => {
  const { lock } = locks;
  let left: number | undefined;
  const overrun = lock(
    newKey(),
    (hold) => {
      blockEventLoop(600);
      left = hold.timeLeftMs();
    },
    { leaseMs: 500 },
  );
  await assert.rejects(overrun, lost);
  assert.equal(left, 0);
});

onBoth(
  "a wait that ends in a blocked event loop is busy, not unavailable",
  async (locks, server) => {
    const { acquire } = locks;
    const key = newKey();
    await server.block(key);
    const refused = assert.rejects(acquire(key, { waitMs: 1000 }), LockBusy);
    await server.untilWaiters(key, 1);
    blockEventLoop(2200);
    await refused;
    assert.equal((await locks.inspect(key)).waiters.length, 0);
  },
);

onBoth("times beyond the range of setTimeout work", async (locks, server) => {
  const { acquire } = locks;
  const warnings: Error[] = [];
  process.on("warning", (warning) => warnings.push(warning));
  const key = newKey();
  const year = 365 * 24 * 3600 * 1000;
  const unblock = await server.block(key);
  const waiting = acquire(key, { leaseMs: year, waitMs: 2 * year });
  await server.untilWaiters(key, 1);
  await unblock();
  const hold = await waiting;
  assert.ok(hold.timeLeftMs() > 0.98 * year);
  await hold.release();
  assert.deepEqual(warnings, []);
});

onBoth("only a call that names the outer hold can be a deadlock", async (locks, server) => {
  const { lock } = locks;
  const key = newKey();
  let later: Promise<string> | undefined;
  await lock(key, async (hold) => {
    await assert.rejects(
      lock(key, () => {}, { inside: hold }),
      LockDeadlock,
    );
    later = lock(key, () => "ran", { waitMs: LONG });
    await server.untilWaiters(key, 1);
  });
  assert.equal(await later, "ran");
});

onBoth("a detached hold is no longer one that the caller is inside", async (locks) => {
  const { acquire } = locks;
  const key = newKey();
  const outer = await acquire(key);
  await using inner = await acquire(newKey(), { inside: outer });
  outer.detach();
  await assert.rejects(acquire(key, { inside: inner, waitMs: 50 }), LockBusy);
});

test("keys are inert in errors, even where the server repeats them", async (t) => {
  const key = `${newKey()}\n\u001b[2J\u009b\u202e\u2028`;
  const isInert = (Kind: new () => Error) => (error: Error) => {
    assert.ok(error instanceof Kind, inspect(error));
    assert.doesNotMatch(error.message, /[^ -~]/);
    assert.doesNotMatch(inspect(error), /[^\n -~]/);
    return true;
  };
  const { acquire, resume } = await open(t);
  await using _hold = await acquire(key, { label: key });
  await assert.rejects(acquire(key, { waitMs: 0 }), isInert(LockBusy));
  await assert.rejects(resume(key, key, 1), isInert(LockLost));

  const username = newKey();
  await admin.acl("SETUSER", username, "on", ">secret", "&*", "+@all");
  t.after(() => admin.acl("DELUSER", username));
  const client = new Redis({ host, port, username, password: "secret", lazyConnect: true });
  const keyless = await connectLock(client);
  t.after(keyless.close);
  await assert.rejects(keyless.acquire(key), isInert(LockDenied));
});

onBoth("bad arguments reject before anything is taken", async (locks, server) => {
  const { acquire, lock, resume } = locks;
  const key = newKey();
  const cases: [unknown, typeof TypeError][] = [
    [{ leaseMs: 0 }, RangeError],
    [{ leaseMs: 1.5 }, RangeError],
    [{ leaseMs: "1000" }, TypeError],
    [{ leaseMs: 2000, maxHoldMs: 1000 }, RangeError],
    [{ waitMs: Number.NaN }, TypeError],
    [{ weight: 2 }, TypeError],
    [{ limit: 2, weight: 3 }, RangeError],
    [{ limit: 2, shared: false }, TypeError],
    [{ inside: { token: 1 } }, TypeError],
    [{ signal: new AbortController() }, TypeError],
    [{ label: 17 }, TypeError],
    [{ label: "é".repeat(65) }, RangeError],
    [{ recheckMs: 1000 }, TypeError],
    [{ minHoldMS: 1000 }, TypeError],
  ];
  for (const [settings, Kind] of cases) {
    await assert.rejects(acquire(key, settings as LockSettings), Kind, inspect(settings));
  }
  await assert.rejects(acquire([]), RangeError);
  await assert.rejects(locks.inspect([key] as never), TypeError);
  await assert.rejects(acquire([key, undefined as never]), TypeError);
  await assert.rejects(lock(key, {} as never), TypeError);
  await assert.rejects(resume(key, "owner", "1" as never), TypeError);
  assert.equal(await server.isHeld(key), false);
});
