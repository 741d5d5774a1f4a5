import { setTimeout as sleep } from "node:timers/promises";
import { onAbort } from "./abort.js";
import { LockBusy, LockLost, LockUnavailable } from "./errors.js";
import type { Hold, Locks, Term } from "./types.js";

/** It tells the server that long waits and holds are meant. */
const CANDIDATE = "leader:";
const FIRST_PAUSE_MS = 100;
const LONGEST_PAUSE_MS = 5000;
const PASSING_ERRORS = [LockBusy, LockLost, LockUnavailable];

type Signals = (AbortSignal | undefined)[];
/** How a term has ended: by a loss, by a resignation, or by an error of the leader's code. */
type Ending = "lost" | "resigned" | { error: unknown };

/** `closing` aborts at `close`, whose error would otherwise look like that of an outage. */
export function elections(
  { lock, inspect }: Pick<Locks, "lock" | "inspect">,
  closing: AbortSignal,
): Pick<Locks, "campaign" | "leader"> {
  return {
    async campaign(key, value, lead, { leaseMs, signal, ...unknown } = {}) {
      if (typeof key !== "string") throw new TypeError("A key must be a string.");
      if (typeof value !== "string") throw new TypeError("value must be a string.");
      if (typeof lead !== "function") throw new TypeError("lead must be a function.");
      for (const name in unknown) throw new TypeError(`${name} is not a setting of a campaign.`);
      const settings = { leaseMs, signal, label: CANDIDATE + value, waitMs: Infinity };

      for (let pauseMs = FIRST_PAUSE_MS; !signal?.aborted; ) {
        closing.throwIfAborted();
        let ending: Ending | undefined;
        const work = async (hold: Hold) => {
          ending = await serveTerm(hold, lead, signal);
        };
        await lock(key, work, settings).catch((error) => {
          const mayPass = PASSING_ERRORS.some((Kind) => error instanceof Kind);
          if (!ending && !mayPass && !signal?.aborted) throw error;
        });
        if (ending === "resigned") return;
        if (typeof ending === "object") throw ending.error;
        if (ending === "lost") pauseMs = FIRST_PAUSE_MS;
        await pause(pauseMs, [signal, closing]);
        pauseMs = Math.min(2 * pauseMs, LONGEST_PAUSE_MS);
      }
    },

    async leader(key) {
      const { holders } = await inspect(key);
      const holder = holders.find(({ label, revoked }) => label.startsWith(CANDIDATE) && !revoked);
      return holder && { value: holder.label.slice(CANDIDATE.length), token: holder.token };
    },
  };
}

async function serveTerm(
  hold: Hold,
  lead: (term: Term) => unknown,
  resignation: AbortSignal | undefined,
): Promise<Ending> {
  const { signal, forget } = firstOf([hold.signal, resignation]);
  let ending: Ending = "resigned";
  try {
    if (!signal.aborted) await lead({ token: hold.token, signal, hold });
  } catch (error) {
    // Node's own functions wrap the signal's reason in an `AbortError`.
    const hasObeyed = signal.aborted && [error, Object(error).cause].includes(signal.reason);
    if (!hasObeyed) ending = { error };
  }
  forget();
  // Reading the clock finds a lease that ran out in a blocked event loop.
  return hold.timeLeftMs() === 0 && hold.signal.aborted ? "lost" : ending;
}

async function pause(ms: number, signals: Signals): Promise<void> {
  const { signal, forget } = firstOf(signals);
  await sleep(ms, undefined, { signal }).catch(() => {});
  forget();
}

/** `AbortSignal.any` needs Node 20.3, and leaks on a signal that lives long. */
function firstOf(signals: Signals): { signal: AbortSignal; forget(): void } {
  const controller = new AbortController();
  const undos = signals.map((signal) => {
    if (signal?.aborted) controller.abort(signal.reason);
    return onAbort(signal, () => controller.abort(signal?.reason));
  });
  const forget = () => {
    for (const undo of undos) undo();
  };
  return { signal: controller.signal, forget };
}
