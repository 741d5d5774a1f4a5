import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import { Acquisition } from "./acquisition.js";
import { Claim } from "./claim.js";
import { Cleaner } from "./cleaner.js";
import type { Context } from "./context.js";
import { closedError, lostError, meansLoss } from "./failures.js";
import { renewGrant } from "./grant.js";
import { LiveHold } from "./hold.js";
import { Inbox } from "./inbox.js";
import type { Library } from "./library.js";
import { Sender } from "./sender.js";
import { type ClientTerms, holdTerms, integer, keyList, lockTerms } from "./settings.js";
import { now, settled } from "./time.js";
import type { Locks } from "./types.js";

/** How long `connectLock` and `close` wait for a server that does not answer. */
export const PATIENCE_MS = 1000;

export async function createLocks(library: Library, client: ClientTerms): Promise<Locks> {
  const sender = new Sender(library, client.timeoutMs);
  const inbox = new Inbox(library, client.timeoutMs);
  const cleaner = new Cleaner(sender, inbox);
  const closing = new AbortController();
  const calls = new Set<Promise<unknown>>();
  const context: Context = {
    sender,
    inbox,
    cleaner,
    foreignIsBusy: client.foreignIsBusy,
    closing: closing.signal,
    async track(call) {
      calls.add(call);
      return call.finally(() => calls.delete(call));
    },
  };
  const ownerPrefix = `${hostname().replace(/\s/g, "_")}:${process.pid}:`;
  let closed: Promise<void> | undefined;

  const acquire: Locks["acquire"] = async (keys, settings = {}) => {
    const claim = new Claim(keyList(keys), ownerPrefix + randomUUID(), library.keyPrefix);
    const terms = lockTerms(settings);
    const { inside } = settings;
    if (inside !== undefined && !(inside instanceof LiveHold)) {
      throw new TypeError("inside must be a hold.");
    }
    const tokens = LiveHold.tokens(inside);
    if (tokens.length > 0) terms.options.push("HOLDING", tokens.length, ...tokens);
    terms.signal?.throwIfAborted();
    closing.signal.throwIfAborted();
    const grant = await context.track(new Acquisition(context, claim, terms).run());
    return new LiveHold(context, claim, terms, grant, inside);
  };

  const lock: Locks["lock"] = async (keys, work, settings) => {
    if (typeof work !== "function") throw new TypeError("work must be a function.");
    const hold = await acquire(keys, settings);
    try {
      hold.signal.throwIfAborted();
      const result = await work(hold);
      await hold[Symbol.asyncDispose]();
      return result;
    } catch (error) {
      await hold.release().catch(() => {});
      throw error;
    }
  };

  const resume: Locks["resume"] = async (keys, owner, token, settings = {}) => {
    if (typeof owner !== "string" || !owner) throw new TypeError("owner must be a string.");
    integer("token", token, 1, Number.MAX_SAFE_INTEGER);
    const claim = new Claim(keyList(keys), owner, library.keyPrefix);
    const terms = holdTerms(settings);
    closing.signal.throwIfAborted();
    const limits = { signal: terms.signal };
    const grant = await renewGrant(sender, claim, token, terms.leaseMs, limits).catch((error) => {
      throw meansLoss(error) ? lostError(claim.keys, error.message) : error;
    });
    const hold = new LiveHold(context, claim, terms, grant);
    // This finds out if the reply took longer than the lease.
    hold.timeLeftMs();
    hold.signal.throwIfAborted();
    return hold;
  };

  async function shutDown(): Promise<void> {
    closing.abort(closedError());
    const drained = Promise.allSettled(calls).then(() => cleaner.idle());
    await settled(drained, now() + PATIENCE_MS);
    cleaner.close();
    sender.close();
    inbox.close();
  }

  // A failure is left for the calls to report, so that a program can start before its server.
  await settled(Promise.all([sender.link.start(), inbox.link.start()]), now() + PATIENCE_MS);
  return { lock, acquire, resume, close: () => (closed ??= shutDown()) };
}
