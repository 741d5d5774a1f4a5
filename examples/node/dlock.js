// A DLOCK helper for Node. Copy this file, and dlock-ioredis.js or dlock-node-redis.js.
import { randomUUID } from "node:crypto";

/**
 * @typedef {(command: string, key: string, ...args: (string | number)[]) => Promise<unknown>} Send
 * @typedef {{ owner: string, token: number, renew: (leaseMs: number) => Promise<number> }} Hold
 * @typedef {{ leaseMs?: number, waitMs?: number, recheckMs?: number, options?: string[] }} Settings
 */

/** The lock was not granted in time. */
export class LockBusy extends Error {
  name = "LockBusy";
}

/**
 * @param {Send} send
 * @param {(channel: string, onMessage: (message: string) => void) => Promise<unknown>} subscribe
 */
export async function createLock(send, subscribe) {
  /** @type {Map<string, (value?: unknown) => void>} */
  const wakers = new Map();
  const channel = `dlock:${randomUUID()}`;
  await subscribe(channel, (message) => wakers.get(message.split(" ")[2])?.());

  /** @type {(key: string, owner: string, settings: Settings) => Promise<number>} */
  async function acquire(key, owner, settings) {
    const { leaseMs = 30_000, waitMs = 10_000, recheckMs = 1000, options = [] } = settings;
    const deadline = performance.now() + waitMs;
    // A message is only a hint to ask again, and the timer stands in for a lost one. Asking again
    // confirms a grant and restarts its lease, or else keeps the place in the queue.
    for (let left = waitMs; ; left = Math.ceil(deadline - performance.now())) {
      const woken = new Promise((wake) => wakers.set(owner, wake));
      const args = [owner, leaseMs, "IDEMPOTENT", ...options];
      if (left > 0) args.push("QUEUE", left, channel);
      const token = await send("DLOCK.ACQUIRE", key, ...args).catch((error) => {
        if (!error.message.startsWith("GRACE")) throw error;
      });
      if (token) return Number(token);
      if (!(left > 0)) throw new LockBusy(key);
      const timer = setTimeout(() => wakers.get(owner)?.(), Math.min(left, recheckMs));
      await woken;
      clearTimeout(timer);
    }
  }

  /**
   * Holds `key` while `work` runs. Rejects with LockBusy before it, or NOTHELD after an overrun.
   * @type {<T>(key: string, work: (hold: Hold) => Promise<T>, settings?: Settings) => Promise<T>}
   */
  return async function lock(key, work, settings = {}) {
    const owner = randomUUID();
    try {
      const token = await acquire(key, owner, settings).finally(() => wakers.delete(owner));
      /** @type {Hold["renew"]} */
      const renew = (ms) => send("DLOCK.RENEW", key, owner, ms, "TOKEN", token).then(Number);
      const result = await work({ owner, token, renew });
      await send("DLOCK.RELEASE", key, owner, "TOKEN", token, "DEPTH", 0);
      return result;
    } catch (error) {
      // A grant may have crossed with the failure, so leave the queue and then release.
      await send("DLOCK.CANCEL", key, owner).catch(() => {});
      await send("DLOCK.RELEASE", key, owner).catch(() => {});
      throw error;
    }
  };
}
