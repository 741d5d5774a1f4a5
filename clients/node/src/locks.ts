import { acquireLease } from "./acquire.js";
import { Client, PATIENCE_MS } from "./client.js";
import { elections } from "./election.js";
import { LockRefused } from "./errors.js";
import { closedError, lostError, meansLoss } from "./failures.js";
import { LiveHold } from "./hold.js";
import { statusOf } from "./inspect.js";
import { Lease } from "./lease.js";
import { command, type Library, type Word } from "./library.js";
import { clientTerms, holdTerms, integer, keyList, lockTerms } from "./settings.js";
import { settled } from "./time.js";
import type { ClientSettings, Hold, Keys, LockSettings, Locks } from "./types.js";

/** A hold that is renewed only for as long as somebody could release it. */
function handOut(lease: Lease): Hold {
  const hold = new LiveHold(lease);
  lease.endWith(hold);
  return hold;
}

export async function createLocks(library: Library, settings: ClientSettings): Promise<Locks> {
  const client = new Client(library, clientTerms(settings));
  const closing = new AbortController();
  let closed: Promise<void> | undefined;

  function onServer(keys: Keys): Word[] {
    if (!library.hasMoved?.()) return keyList(keys, library.keyPrefix);
    throw new LockRefused("ERR the client has selected another database since connectLock.");
  }

  function take(keys: Keys, settings: LockSettings = {}): Promise<Lease> {
    return acquireLease(
      client,
      onServer(keys),
      lockTerms(settings),
      LiveHold.leases(settings.inside),
    );
  }

  const acquire: Locks["acquire"] = async (keys, settings) => handOut(await take(keys, settings));

  const lock: Locks["lock"] = async (keys, work, settings) => {
    if (typeof work !== "function") throw new TypeError("work must be a function.");
    const lease = await take(keys, settings);
    const hold = new LiveHold(lease);
    client.working++;
    try {
      lease.throwUnlessHeld();
      const result = await work(hold);
      await hold[Symbol.asyncDispose]();
      return result;
    } catch (error) {
      await hold.release().catch(() => {});
      throw error;
    } finally {
      client.working--;
    }
  };

  const resume: Locks["resume"] = async (names, owner, token, settings = {}) => {
    if (typeof owner !== "string" || !owner) throw new TypeError("owner must be a string.");
    integer("token", token, 1, Number.MAX_SAFE_INTEGER);
    const [keys, terms] = [onServer(names), holdTerms(settings)];
    const word = () => command("RENEW", keys, owner, `${terms.leaseMs}`, "TOKEN", `${token}`);
    const grant = await client.ask(word, terms.signal).catch((error) => {
      throw meansLoss(error) ? lostError(keys, error.message) : error;
    });
    const lease = new Lease(client, { keys, owner, token, outers: [] }, terms, grant);
    lease.throwUnlessHeld();
    return handOut(lease);
  };

  const inspect: Locks["inspect"] = async (key) =>
    statusOf(await client.read(command("INFO", onServer([key]))));

  const close: Locks["close"] = () => {
    closing.abort(closedError());
    closed ??= client.close();
    return closed;
  };

  // A failure is left for the calls to report, so that a program can start before its server.
  const { commands, polls } = client.sessions;
  await settled(Promise.allSettled([commands.connect(), polls.connect()]), PATIENCE_MS);
  return { lock, acquire, resume, inspect, close, ...elections({ lock, inspect }, closing.signal) };
}
