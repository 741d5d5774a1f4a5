import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import { Call } from "./call.js";
import type { Client } from "./client.js";
import { LockBusy, LockGrace, LockUnavailable } from "./errors.js";
import { hasCode, isUnavailable, quote } from "./failures.js";
import { Lease } from "./lease.js";
import { command, type Word } from "./library.js";
import { type LockTerms, YEAR_MS } from "./settings.js";
import { LONGEST_PAUSE_MS, now, settled } from "./time.js";

/** How long after the end of a wait its outcome may come. */
const LATENESS_MS = 1000;
const PROCESS = `${hostname()}:${process.pid}`;

/** If it fails, it leaves neither a place nor a hold behind. */
export async function acquireLease(
  client: Client,
  keys: Word[],
  terms: LockTerms,
  outers: Lease[],
): Promise<Lease> {
  const { waitMs, leaseMs, label } = terms;
  const [call, deadline] = [new Call(), now() + waitMs];
  const owner = `${PROCESS}:${randomUUID()}${label && `#${label}`}`;
  const words = [owner, `${leaseMs}`, "IDEMPOTENT", ...terms.options];
  const tokens = outers.map(({ claim }) => `${claim.token}`);
  if (tokens.length > 0) words.push("HOLDING", `${tokens.length}`, ...tokens);
  const word = () => {
    const leftMs = Math.min(Math.ceil(deadline - now()), YEAR_MS);
    return command("ACQUIRE", keys, ...words, ...(leftMs > 0 ? ["WAIT", `${leftMs}`] : []));
  };
  const attempt = async (): Promise<Lease> => {
    const grant = await client.sessions.ask(call, word);
    const claim = { keys, owner, token: grant.value, outers, mayBeOnItsWay: call.unrefused > 1 };
    if (grant.until - now() >= leaseMs / 3) return new Lease(client, claim, terms, grant);
    // To ask again renews it.
    grant.forget();
    throw new LockUnavailable("Most of the lease had passed before the grant arrived.");
  };
  const isBusy = (error: unknown) =>
    hasCode(error, "TIMEOUT") || (client.terms.foreignIsBusy && hasCode(error, "WRONGTYPE"));
  const mayPass = (error: unknown) =>
    isUnavailable(error) || ((isBusy(error) || error instanceof LockGrace) && now() < deadline);

  const limitMs = waitMs > 0 ? waitMs + LATENESS_MS : client.terms.timeoutMs;
  const end = now() + limitMs;
  try {
    return await client.guard(call, terms.signal, () => call.run(limitMs, attempt, mayPass));
  } catch (error) {
    const abandoned = call.unrefused > 0 && client.cleanUp(command("ABANDON", keys, owner));
    if (abandoned && now() < end) await settled(abandoned, Math.min(LONGEST_PAUSE_MS, end - now()));
    if (!isBusy(error)) throw error;
    const sentence = (error as Error).message.replace(/^TIMEOUT /, "");
    throw new LockBusy(`The lock on ${quote(keys)} is busy: ${sentence}`);
  }
}
