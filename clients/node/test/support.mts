import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { after, type TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import type { ClientSettings, Locks } from "dlock";
import * as overIoredis from "dlock/ioredis";
import * as overNodeRedis from "dlock/node-redis";
import { Redis } from "ioredis";
import { createClient } from "redis";

export const host = "127.0.0.1";
export const port = Number(process.env.DLOCK_TEST_PORT);
assert.ok(port, "DLOCK_TEST_PORT must be the port of a server with DLOCK");

export const LIBRARIES = ["ioredis", "redis"] as const;
/** Longer than any test, so that only the event under test can end it. */
export const LONG = 600_000;

export const admin = new Redis({ host, port });
after(() => admin.disconnect());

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
    : overNodeRedis.connectLock(createClient({ socket: address }), settings));
  t.after(locks.close);
  return locks;
}

/** A path to the server. `cut` closes every connection, and `silent` drops what they carry. */
export async function startProxy(t: TestContext) {
  const sockets = new Set<Socket>();
  let state: "open" | "cut" | "silent" = "open";
  const server = createServer({ allowHalfOpen: true }, (near) => {
    if (state === "cut") return void near.destroy();
    const far = connect(port, host);
    const relay = (from: Socket, to: Socket) => {
      sockets.add(from);
      from.on("data", (data) => state === "open" && to.write(data));
      from.on("end", () => state === "open" && to.end());
      from.on("error", () => {}).on("close", () => state !== "silent" && to.destroy());
    };
    relay(near, far);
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
