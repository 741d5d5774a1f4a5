import { onAbort } from "./abort.js";
import type { Claim } from "./claim.js";
import type { Context } from "./context.js";
import { LockBusy, LockGrace, LockUnavailable } from "./errors.js";
import { hasCode, meansLoss, quote } from "./failures.js";
import { type Grant, renewGrant, validUntil } from "./grant.js";
import { type LockTerms, YEAR_MS } from "./settings.js";
import { now, Sleeper, settled } from "./time.js";

const KEEP_MS = 3000;
const FIRST_POLL_MS = 5;
const LONGEST_POLL_MS = 100;
/** How long after the end of the wait its commands may take. */
const OVERTIME_MS = 1000;
/** How long a call that has failed waits for its clean-up, which goes on after that. */
const CLEAN_UP_MS = 500;

/** One call's way to a grant. If it fails, it leaves neither a place nor a hold behind. */
export class Acquisition {
  readonly #context: Context;
  readonly #claim: Claim;
  readonly #terms: LockTerms;
  readonly #sleeper = new Sleeper();
  readonly #stop = new AbortController();
  readonly #startedAt = now();
  readonly #limits: { until: number; signal: AbortSignal };
  /** The token of a `granted` message that has not been acted on. */
  #announced: number | undefined;
  #heard = false;
  #queued = false;
  #queueRefused = false;
  /** The server may have a place or a hold for the owner. */
  #dirty = false;
  #pollMs = FIRST_POLL_MS;

  constructor(context: Context, claim: Claim, terms: LockTerms) {
    this.#context = context;
    this.#claim = claim;
    this.#terms = terms;
    const limitMs = terms.waitMs > 0 ? terms.waitMs + OVERTIME_MS : context.sender.timeoutMs;
    this.#limits = { until: this.#startedAt + limitMs, signal: this.#stop.signal };
  }

  async run(): Promise<Grant> {
    const { closing, cleaner } = this.#context;
    const forgetSignals = [this.#terms.signal, closing].map((signal) =>
      onAbort(signal, () => {
        this.#stop.abort(signal?.reason);
        this.#sleeper.wake();
      }),
    );
    try {
      const grant = (this.#terms.waitMs > 0 && (await this.#wait())) || (await this.#lastTry());
      this.#stop.signal.throwIfAborted();
      return grant;
    } catch (error) {
      if (this.#dirty || this.#claim.unanswered > 0) {
        await settled(
          cleaner.clean(this.#claim),
          Math.min(now() + CLEAN_UP_MS, this.#limits.until),
        );
      }
      throw error;
    } finally {
      for (const forget of forgetSignals) forget();
    }
  }

  async #wait(): Promise<Grant | undefined> {
    const { inbox, sender } = this.#context;
    const { owner } = this.#claim;
    const deadline = this.#startedAt + this.#terms.waitMs;
    const { wake } = this.#sleeper;
    inbox.listeners.set(owner, (token) => {
      this.#announced = token ?? this.#announced;
      this.#heard ||= token !== undefined;
      wake();
    });
    // A place ends with its connection, and a message is lost with the subscriber's.
    for (const { link } of [sender, inbox]) link.watchers.add(wake);
    try {
      do {
        this.#stop.signal.throwIfAborted();
        let next: Grant | number;
        try {
          next = await this.#step(deadline);
        } catch (error) {
          if (!this.#passes(error) || this.#stop.signal.aborted) throw error;
          if (now() >= this.#limits.until && error instanceof LockUnavailable) throw error;
          next = LONGEST_POLL_MS;
        }
        if (typeof next !== "number") return next;
        await this.#sleeper.sleepUntil(Math.min(now() + next, deadline));
      } while (now() < deadline);
      // A busy event loop may have used up the overtime, through no fault of the server's.
      this.#limits.until = Math.max(this.#limits.until, now() + OVERTIME_MS / 2);
      return undefined;
    } finally {
      inbox.listeners.delete(owner);
      for (const { link } of [sender, inbox]) link.watchers.delete(wake);
    }
  }

  /** Returns the grant, or the pause before the next step. */
  async #step(deadline: number): Promise<Grant | number> {
    const token = this.#announced;
    this.#announced = undefined;
    // A message can be old, so its lease counts from the first command.
    if (token !== undefined) return this.#accept(token, this.#startedAt);

    const { inbox } = this.#context;
    const channel = this.#queueRefused ? undefined : inbox.channel();
    if (channel === undefined) return this.#poll();
    const queueMs = Math.min(Math.max(Math.ceil(deadline - now()), 1), YEAR_MS);
    try {
      const grant = await this.#ask(["QUEUE", queueMs, channel]);
      if (grant && this.#queued && !this.#heard) inbox.expect(this.#claim.owner);
      this.#queued = true;
      return grant ?? this.#terms.recheckMs;
    } catch (error) {
      if (!hasCode(error, "NOPERM")) throw error;
      // It was the channel that was refused if the same request passes without it.
      this.#queueRefused = true;
      const next = await this.#poll();
      inbox.noteRefusal();
      return next;
    }
  }

  async #poll(): Promise<Grant | number> {
    const grant = await this.#ask(["KEEP", KEEP_MS]);
    const pauseMs = this.#pollMs;
    this.#pollMs = Math.min(pauseMs * 2, LONGEST_POLL_MS);
    return grant ?? pauseMs;
  }

  /** A plain try finds a grant that crossed with `CANCEL`, and tells a busy lock from a grace. */
  async #lastTry(): Promise<Grant> {
    const busy = () => new LockBusy(`The lock on ${quote(this.#claim.keys)} is busy.`);
    if (this.#dirty) await this.#context.sender.send(this.#claim.cancel(), this.#limits);
    const grant = await this.#ask([]).catch((error) => {
      throw this.#isForeign(error) ? busy() : error;
    });
    if (grant) return grant;
    this.#dirty = false;
    throw busy();
  }

  async #ask(waiting: (string | number)[]): Promise<Grant | undefined> {
    const command = this.#claim.acquire(this.#terms.leaseMs, [...this.#terms.options, ...waiting]);
    const { value, sentAt } = await this.#context.sender.send(command, this.#limits);
    this.#dirty = true;
    return value === null ? undefined : this.#accept(Number(value), sentAt);
  }

  /** Renews a grant of which less than two thirds of a lease is sure to be left. */
  async #accept(token: number, from: number): Promise<Grant> {
    const { leaseMs, maxHoldMs } = this.#terms;
    const late = () => new LockUnavailable("The grant ended before the client could use it.");
    let grant = { token, from, ms: Math.min(leaseMs, this.#startedAt + maxHoldMs - from) };
    if (from + grant.ms - now() < (leaseMs * 2) / 3) {
      const { sender } = this.#context;
      grant = await renewGrant(sender, this.#claim, token, leaseMs, this.#limits).catch((error) => {
        throw meansLoss(error) ? late() : error;
      });
    }
    if (now() >= validUntil(grant)) throw late();
    return grant;
  }

  #passes(error: unknown): boolean {
    return error instanceof LockUnavailable || error instanceof LockGrace || this.#isForeign(error);
  }

  #isForeign(error: unknown): boolean {
    return this.#context.foreignIsBusy && hasCode(error, "WRONGTYPE");
  }
}
