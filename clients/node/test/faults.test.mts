// A network, a library or a server that does not do its part.
import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { LockUnavailable } from "redis-dlock";
import { connectLock } from "redis-dlock/ioredis";
import { Redis } from "./libraries.mjs";
import {
  block,
  host,
  isHeld,
  LIBRARIES,
  LONG,
  newKey,
  open,
  port,
  startProxy,
  until,
} from "./support.mjs";

for (const library of LIBRARIES) {
  test(`${library}: an acquire that failed offline takes no lock later`, async (t) => {
    const proxy = await startProxy(t);
    const { lock, acquire } = await open(t, library, { port: proxy.port });
    const key = newKey();
    proxy.set("cut");
    await assert.rejects(acquire(key, { waitMs: 50, leaseMs: LONG }), LockUnavailable);
    proxy.set("open");
    // An offline queue would have been emptied ahead of this command.
    await lock(newKey(), () => {}, { waitMs: LONG });
    assert.equal(await isHeld(key), false);
  });

  test(`${library}: a connect may take longer than the time limit of a call`, async (t) => {
    const timeoutMs = 2000;
    const proxy = await startProxy(t, { admit: () => sleep(timeoutMs + 500) });
    const { lock } = await open(t, library, { port: proxy.port, timeoutMs });
    await lock(newKey(), () => {}, { waitMs: 60_000 });
  });
}

test("a module that does not know sessions is named as too old", async (t) => {
  const proxy = await startProxy(t, { rewrite: (text) => text.replaceAll("SESSION", "UNKNOWN") });
  const { acquire } = await open(t, "ioredis", { port: proxy.port });
  await assert.rejects(acquire(newKey()), { name: "LockNoModule", message: /0\.3\.0/ });
});

/** A client whose copies pass each command through `intercept`. */
function intercepted(intercept: (send: () => Promise<unknown>) => Promise<unknown>) {
  const client = new Redis({ host, port, lazyConnect: true });
  const duplicate = client.duplicate.bind(client);
  client.duplicate = ((options: object) => {
    const copy = duplicate(options);
    const call = copy.call.bind(copy);
    copy.call = (name: string, ...words: unknown[]) =>
      intercept(() => call(name, ...(words as [])));
    return copy;
  }) as typeof client.duplicate;
  return client;
}

test("a busy try costs one command", async (t) => {
  let count = 0;
  const client = intercepted((send) => {
    count++;
    return send();
  });
  const { acquire, close } = await connectLock(client);
  t.after(close);
  const key = newKey();
  await block(key);
  await assert.rejects(acquire(key, { waitMs: 0 }), { name: "LockBusy", message: /by blocker$/ });
  // Timers fire in order, so a poll would have started before this one ends.
  await sleep(150);
  await close();
  assert.equal(count, 1);
});

const FAULTS: Record<string, (send: () => Promise<unknown>) => Promise<unknown>> = {
  "throws before it sends"() {
    throw new TypeError("not a function");
  },
  "rejects with no error after it has sent": (send) => send().then(() => Promise.reject(null)),
  "never answers": (send) => send().then(() => new Promise(() => {})),
};

test("a fault at any step leaves nothing held", { concurrency: true }, async (t) => {
  // Two acquires, a poll and two releases.
  const steps = [1, 2, 3, 4, 5];
  const cases = Object.entries(FAULTS).flatMap(([name, fault]) =>
    steps.map((step) =>
      t.test(`the library ${name}, at command ${step}`, async (t) => {
        let count = 0;
        const client = intercepted((send) => (++count === step ? fault(send) : send()));
        const { lock, close } = await connectLock(client);
        t.after(close);
        const key = newKey();
        const task = () => lock(key, () => {}, { waitMs: 60_000, leaseMs: LONG });
        await Promise.all([task(), task()]);
        assert.ok(count >= step);
        assert.equal(await isHeld(key), false);
      }),
    ),
  );
  await Promise.all(cases);
});

test("a call whose every reply is lost ends in time, and gives its grant up", async (t) => {
  let hasHeld = false;
  const key = newKey();
  const client = intercepted(async (send) => {
    await send();
    hasHeld ||= await isHeld(key);
    throw new RangeError("a fault of the library");
  });
  const { acquire, close } = await connectLock(client);
  t.after(close);
  await assert.rejects(acquire(key, { waitMs: 1000, leaseMs: LONG }), LockUnavailable);
  assert.ok(hasHeld);
  await until("the grant to be abandoned", async () => !(await isHeld(key)));
});
