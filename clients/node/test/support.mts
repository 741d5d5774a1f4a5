import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { after, type TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import type { ClientSettings, Locks } from "redis-dlock";
import * as overIoredis from "redis-dlock/ioredis";
import * as overNodeRedis from "redis-dlock/node-redis";
import { nodeRedis, Redis } from "./libraries.mjs";

export const host = "127.0.0.1";
export const port = Number(process.env.DLOCK_TEST_PORT);
assert.ok(port, "DLOCK_TEST_PORT must be the port of a server with DLOCK");

export const LIBRARIES = ["ioredis", "redis"] as const;
/** Longer than any test, so that only the event under test can end it. */
export const LONG = 600_000;

export const admin = new Redis({ host, port });
after(() => admin.disconnect());

export const lost = { name: "LockLost", message: /^NOTHELD / };
export const newKey = () => `node:${randomUUID()}`;
export const isHeld = async (key: string) => (await admin.exists(key)) === 1;
export const block = (key: string) => admin.call("DLOCK.ACQUIRE", key, "blocker", LONG);
export const unblock = (key: string) => admin.call("DLOCK.RELEASE", key, "blocker");

export async function until(what: string, condition: () => Promise<boolean>): Promise<void> {
  const deadline = performance.now() + 30_000;
  while (!(await condition())) {
    assert.ok(performance.now() < deadline, `gave up waiting for ${what}`);
    await sleep(5);
  }
}

export async function waiters(key: string, client = admin): Promise<number> {
  const info = (await client.call("DLOCK.INFO", key, "COUNT", 1)) as unknown[] | null;
  return info ? Number(info[info.indexOf("waiter_count") + 1]) : 0;
}

export function untilWaiters(key: string, count: number, client = admin): Promise<void> {
  return until(`${count} waiters`, async () => (await waiters(key, client)) === count);
}

/** The user's client is never connected here, as only its settings matter. */
export async function open(
  t: TestContext,
  library: (typeof LIBRARIES)[number] = "ioredis",
  settings: ClientSettings & { port?: number } = {},
): Promise<Locks> {
  const address = { host, port: settings.port ?? port };
  const locks = await (library === "ioredis"
    ? overIoredis.connectLock(new Redis({ ...address, lazyConnect: true }), settings)
    : overNodeRedis.connectLock(nodeRedis.createClient({ socket: address }), settings));
  t.after(locks.close);
  return locks;
}

interface Faults {
  /** Each new connection carries nothing until this has settled. */
  admit?: () => Promise<unknown>;
  rewrite?: (request: string) => string;
}

/** A path to the server. `cut` closes every connection, and `silent` drops what they carry. */
export async function startProxy(t: TestContext, { admit, rewrite }: Faults = {}) {
  const sockets = new Set<Socket>();
  let state: "open" | "cut" | "silent" = "open";
  const server = createServer({ allowHalfOpen: true }, async (near) => {
    if (state === "cut") return void near.destroy();
    sockets.add(near.on("error", () => {}));
    await admit?.();
    if (near.destroyed) return;
    const far = connect(port, host).on("error", () => {});
    sockets.add(far);
    const relay = (from: Socket, to: Socket, change = (text: string) => text) => {
      from.setEncoding("latin1");
      from.on("data", (text: string) => state === "open" && to.write(change(text), "latin1"));
      from.on("end", () => state === "open" && to.end());
      from.on("close", () => state !== "silent" && to.destroy());
    };
    relay(near, far, rewrite);
    relay(far, near);
  });
  await once(server.listen(0, host), "listening");
  const set = (next: typeof state) => {
    state = next;
    if (state === "cut") for (const socket of sockets) socket.destroy();
  };
  t.after(() => {
    set("cut");
    server.close();
  });
  return { port: (server.address() as AddressInfo).port, set };
}

/** Checks that the user's own client finds the locks, that they are listed, and that a wait ends. */
export async function handsOver(locks: Locks, client: { type(key: string): Promise<unknown> }) {
  const key = `{${newKey()}}`;
  const types = async () => `${await client.type(key)} ${await client.type(`${key}2`)}`;
  try {
    const first = await locks.acquire(key, { waitMs: LONG });
    assert.equal(await types(), "dlock-key none");
    const waiting = locks.acquire([key, `${key}2`], { waitMs: LONG, label: "next" });
    // Its reply comes after that to the request above, which is then in the queue.
    assert.equal(await first.renew(LONG), LONG);
    const { holders, waiters } = await locks.inspect(key);
    const listed = [holders[0]?.token, holders[0]?.revoked, waiters[0]?.label];
    assert.deepEqual(listed, [first.token, false, "next"]);
    await first.release();
    const second = await waiting;
    assert.ok(Number.isSafeInteger(second.token) && second.token > first.token);
    assert.equal(await types(), "dlock-key dlock-key");
    await second.release();
    assert.equal(await types(), "none none");
  } finally {
    await locks.close();
  }
}
