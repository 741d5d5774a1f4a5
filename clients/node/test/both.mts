// Runs one test against a real server and against the stand-in.
import { type TestContext, test } from "node:test";
import type { Locks } from "redis-dlock";
import { StandIn } from "redis-dlock/testing";
import { admin, block, isHeld, open, unblock, until, untilWaiters } from "./support.mjs";

export interface Server {
  connect(): Promise<Locks>;
  /** Returns a function that frees the lock again. */
  block(key: string): Promise<() => unknown>;
  lose(key: string): Promise<unknown>;
  isHeld(key: string): Promise<boolean>;
  untilWaiters(key: string, count: number): Promise<void>;
}

async function real(t: TestContext): Promise<Server> {
  return {
    connect: () => open(t),
    block: (key) => block(key).then(() => () => unblock(key)),
    lose: (key) => admin.del(key),
    isHeld,
    untilWaiters,
  };
}

async function inMemory(t: TestContext): Promise<Server> {
  const standIn = new StandIn();
  const connect = async () => {
    const locks = await standIn.connect();
    t.after(locks.close);
    return locks;
  };
  const { inspect } = await connect();
  return {
    connect,
    block: async (key) => standIn.block(key),
    lose: (key) => standIn.lose(key),
    isHeld: async (key) => (await inspect(key)).holders.length > 0,
    untilWaiters: (key, count) =>
      until(`${count} waiters`, async () => (await inspect(key)).waiters.length === count),
  };
}

export function onBoth(name: string, body: (locks: Locks, server: Server) => Promise<void>): void {
  for (const [kind, start] of Object.entries({ server: real, "stand-in": inMemory })) {
    test(`${kind}: ${name}`, async (t) => {
      const server = await start(t);
      await body(await server.connect(), server);
    });
  }
}
