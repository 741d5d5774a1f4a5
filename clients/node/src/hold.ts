import { onAbort } from "./abort.js";
import type { Claim } from "./claim.js";
import type { Context } from "./context.js";
import { type LockLost, LockUnavailable } from "./errors.js";
import { lostError, meansLoss } from "./failures.js";
import { type Grant, renewGrant, validUntil } from "./grant.js";
import { type HoldTerms, integer } from "./settings.js";
import { alarm, now, settled } from "./time.js";
import type { Hold } from "./types.js";

const RETRY_MS = 100;
/** How long the release of a lost hold waits for the server. The clean-up goes on after that. */
const CLEAN_UP_MS = 500;

/** A granted hold. The public methods are bound, so that a caller can destructure them. */
export class LiveHold implements Hold {
  readonly owner: string;
  readonly token: number;
  readonly #context: Context;
  readonly #claim: Claim;
  readonly #terms: HoldTerms;
  #outer: LiveHold | undefined;
  readonly #loss = new AbortController();
  readonly #forgetClosing: () => void;
  #grant: Grant;
  #active = true;
  #ended: Promise<void> | undefined;
  #renewalFailure: Error | undefined;
  #cancelExpiry = () => {};
  #cancelRenewal = () => {};

  constructor(context: Context, claim: Claim, terms: HoldTerms, grant: Grant, outer?: LiveHold) {
    this.owner = claim.owner;
    this.token = grant.token;
    this.#context = context;
    this.#claim = claim;
    this.#terms = terms;
    this.#outer = outer;
    this.#grant = grant;
    this.#forgetClosing = onAbort(context.closing, () => this.#lose("the lock client is closed."));
    this.#trust(grant);
    this.#renewAt(grant.from + terms.leaseMs / 3);
    if (context.closing.aborted) this.#lose("the lock client is closed.");
  }

  /** The tokens of `hold` and the holds around it, as far as this process is still to end them. */
  static tokens(hold: LiveHold | undefined): number[] {
    const tokens = [];
    for (let next = LiveHold.#open(hold); next; next = LiveHold.#open(next.#outer)) {
      tokens.push(next.token);
    }
    return tokens;
  }

  /** `hold` or the nearest one around it that has been neither released nor detached. */
  static #open(hold: LiveHold | undefined): LiveHold | undefined {
    if (!hold) return undefined;
    return hold.#ended ? LiveHold.#open(hold.#outer) : hold;
  }

  get signal(): AbortSignal {
    return this.#loss.signal;
  }

  readonly timeLeftMs = (): number => {
    return this.#check() ? Math.max(Math.floor(validUntil(this.#grant) - now()), 0) : 0;
  };

  readonly renew = async (leaseMs: number): Promise<number> => {
    integer("leaseMs", leaseMs);
    if (!this.#check()) throw this.#notHeld();
    const limits = { until: validUntil(this.#grant), signal: this.signal };
    try {
      const grant = await renewGrant(
        this.#context.sender,
        this.#claim,
        this.token,
        leaseMs,
        limits,
      );
      if (!this.#check()) throw this.#notHeld();
      if (grant.from >= this.#grant.from) this.#trust(grant);
      return grant.ms;
    } catch (error) {
      this.#renewalFailure = error as Error;
      if (meansLoss(error)) this.#lose((error as Error).message);
      throw this.#check() ? error : this.#notHeld();
    }
  };

  readonly release = (): Promise<void> => {
    if (!this.#ended) {
      this.#check();
      this.#stop();
      this.#ended ??= this.#context.track(this.#release());
    }
    return this.#ended;
  };

  readonly detach = (): void => {
    this.#check();
    this.signal.throwIfAborted();
    this.#stop();
    this.#ended ??= Promise.resolve();
  };

  /** The caller of an earlier `release` has been given its error already. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.#ended?.catch(() => {}) ?? this.release();
  }

  async #release(): Promise<void> {
    const { sender, cleaner } = this.#context;
    const claim = this.#claim;
    // An acquire that arrives late would get another token.
    const clean = () => cleaner.clean(claim, claim.unanswered > 0 ? undefined : this.token);
    if (this.signal.aborted) {
      // The server may still have the hold, or some of its keys.
      await settled(clean(), now() + CLEAN_UP_MS);
      throw this.signal.reason;
    }
    const hadUnanswered = claim.unanswered > 0;
    try {
      const { value } = await sender.send(claim.release(this.token));
      if (Array.isArray(value) && value.includes(null)) {
        this.#loss.abort(lostError(claim.keys, "one of the keys was not held."));
      }
    } catch (error) {
      if (!meansLoss(error)) {
        if (error instanceof LockUnavailable && !hadUnanswered) void clean();
        throw error;
      }
      this.#loss.abort(lostError(claim.keys, (error as Error).message));
    } finally {
      if (hadUnanswered) void cleaner.clean(claim);
    }
    this.signal.throwIfAborted();
  }

  #trust(grant: Grant): void {
    this.#grant = grant;
    this.#renewalFailure = undefined;
    this.#cancelExpiry();
    this.#cancelExpiry = alarm(validUntil(grant), () => this.#check());
  }

  #renewAt(at: number): void {
    if (!this.#terms.autoRenew || !this.#active) return;
    const { leaseMs } = this.#terms;
    this.#cancelRenewal = alarm(at, () => {
      const next = now() + leaseMs / 3;
      this.renew(leaseMs).then(
        () => this.#renewAt(next),
        () => this.#renewAt(now() + RETRY_MS),
      );
    });
  }

  /** Whether the hold stands. It reads the clock, since no timer fires in a busy event loop. */
  #check(): boolean {
    if (this.#active && now() >= validUntil(this.#grant)) {
      this.#lose(`its time ran out. ${this.#renewalFailure?.message ?? ""}`.trimEnd());
    }
    return this.#active;
  }

  #lose(reason: string): void {
    if (!this.#active) return;
    this.#stop();
    this.#loss.abort(lostError(this.#claim.keys, reason.replace(/^NOTHELD /, "")));
  }

  #stop(): void {
    this.#active = false;
    this.#cancelExpiry();
    this.#cancelRenewal();
    this.#forgetClosing();
    // Hand-over-hand locking would otherwise keep every earlier hold in memory.
    this.#outer = LiveHold.#open(this.#outer);
  }

  #notHeld(): LockLost {
    return this.signal.reason ?? lostError(this.#claim.keys, "it was released or detached.");
  }
}
