import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { LockLost, LockUnavailable } from "redis-dlock";
import {
  block,
  isHeld,
  LIBRARIES,
  LONG,
  newKey,
  open,
  startProxy,
  untilWaiters,
  waiters,
} from "./support.mjs";

const program = fileURLToPath(new URL("closing-program.mjs", import.meta.url));

for (const library of LIBRARIES) {
  test(`${library}: close ends waits, finishes releases and frees no running work`, async (t) => {
    const { acquire, close } = await open(t, library);
    const [busy, kept, released] = [newKey(), newKey(), newKey()];
    await block(busy);
    const wait = assert.rejects(acquire(busy, { waitMs: LONG }), LockUnavailable);
    await untilWaiters(busy, 1);
    const hold = await acquire(kept);
    const release = (await acquire(released)).release();
    await Promise.all([close(), wait, release]);

    assert.ok(hold.signal.reason instanceof LockLost);
    await assert.rejects(acquire(newKey()), LockUnavailable);
    const left = [await waiters(busy), await isHeld(kept), await isHeld(released)];
    assert.deepEqual(left, [0, true, false]);
    await assert.rejects(hold.release(), LockLost);
    assert.equal(await isHeld(kept), false);
  });

  test(`${library}: a function that outlasts close has its lock until it ends`, async (t) => {
    const { lock, close } = await open(t, library);
    const key = newKey();
    const work = async () => {
      await close();
      assert.equal(await isHeld(key), true);
    };
    await assert.rejects(lock(key, work, { leaseMs: LONG }), LockLost);
    assert.equal(await isHeld(key), false);
  });
}

test("a process ends after close, and releases if it can", { concurrency: true }, async (t) => {
  const ends = (library: string, network: "open" | "cut" | "silent") =>
    t.test(`${library}, if the network is ${network}`, async (t) => {
      const proxy = await startProxy(t);
      const key = newKey();
      // The time-out is far below the program's own time limits, which are all long.
      const child = spawn(process.execPath, [program, library, `${proxy.port}`, key], {
        timeout: 60_000,
      });
      const ended = Promise.all([once(child, "exit"), text(child.stderr)]);
      await untilWaiters(key, 1);
      proxy.set(network);
      child.stdin.end();
      assert.deepEqual(await ended, [[0, null], ""]);
      assert.equal(await isHeld(key), network !== "open");
    });
  for (const library of LIBRARIES) {
    await Promise.all([ends(library, "open"), ends(library, "cut"), ends(library, "silent")]);
  }
});
