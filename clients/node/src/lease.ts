import type { Client } from "./client.js";
import { releaseAtExit } from "./exit.js";
import { closedError, isUnavailable, lostError, meansLoss } from "./failures.js";
import { command, type Word } from "./library.js";
import type { Grant } from "./sessions.js";
import type { HoldTerms } from "./settings.js";
import { LONGEST_PAUSE_MS, now, startTimer } from "./time.js";

/** `outers` are the holds around it. With `mayBeOnItsWay`, a copy of the acquire could land late. */
type Claim = {
  keys: Word[];
  owner: string;
  token: number;
  outers: Lease[];
  mayBeOnItsWay?: boolean;
};

const dropped = new FinalizationRegistry<Lease>((lease) =>
  lease.cancel({ message: "the program dropped it without a release." }),
);

/** The part of a hold that the client's timers keep alive. */
export class Lease {
  readonly claim: Claim;
  /** It is set by `release` and by `detach`. */
  ended: Promise<void> | undefined;
  readonly #client: Client;
  /** The lease of a renewal in the background, or 0 if there is to be none. */
  #renewalMs: number;
  #grant: Grant;
  #timer: NodeJS.Timeout | undefined;
  #loss: Error | undefined;
  #controller: AbortController | undefined;
  #spareAtExit: (() => void) | undefined;

  constructor(client: Client, claim: Claim, terms: HoldTerms, grant: Grant) {
    this.claim = claim;
    this.#client = client;
    this.#renewalMs = terms.autoRenew ? terms.leaseMs : 0;
    this.#grant = grant;
    client.active.add(this);
    this.#keep(grant);
    if (client.state !== "open") this.cancel(closedError());
  }

  /** The lease is lost if the garbage collector takes `handle`. */
  endWith(handle: object): void {
    dropped.register(handle, this, this);
  }

  /** It is made on demand, as that costs more than the rest of a hold. */
  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    if (this.#loss) this.#controller.abort(this.#loss);
    return this.#controller.signal;
  }

  /** It reads the clock, since no timer fires in a busy event loop. */
  timeLeftMs(): number {
    const leftMs = this.#grant.until - now();
    if (leftMs <= 0) this.cancel({ message: "it was not renewed in time." });
    return this.#loss || this.ended ? 0 : leftMs;
  }

  throwUnlessHeld(): void {
    if (this.timeLeftMs() > 0) return;
    throw this.#loss ?? lostError(this.claim.keys, "it was released or detached.");
  }

  /** Sends a command of the holder, and takes in what the server promises. */
  async change(verb: "RENEW" | "DOWNGRADE", keys: Word[], ...rest: string[]): Promise<Grant> {
    const { owner, token } = this.claim;
    try {
      const grant = await this.#client.ask(() => {
        this.throwUnlessHeld();
        return command(verb, keys, owner, ...rest, "TOKEN", `${token}`);
      });
      if (keys.length === this.claim.keys.length) this.#keep(grant);
      else grant.forget();
      return grant;
    } catch (error) {
      if (meansLoss(error)) this.cancel(error);
      throw error;
    } finally {
      this.throwUnlessHeld();
    }
  }

  detach(): void {
    if (this.timeLeftMs() === 0 && this.#loss) throw this.#loss;
    this.#stop();
    this.ended ??= Promise.resolve();
  }

  release(): Promise<void> {
    this.timeLeftMs();
    this.ended ??= this.#release();
    return this.ended;
  }

  /** Tells the holder that the hold is lost. Its code may still be running, so it frees nothing. */
  cancel(cause: { message: string }): void {
    if (this.#loss || this.ended) return;
    this.#stop();
    this.#spareAtExit = releaseAtExit(() => this.release(), this.#grant.until - now());
    this.#report(cause.message);
  }

  /** A lost hold is released too, since a revoked one still has its lock. */
  async #release(): Promise<void> {
    const { keys, owner, token, mayBeOnItsWay } = this.claim;
    const release = command("RELEASE", keys, owner, "TOKEN", `${token}`, "DEPTH", "0");
    this.#stop();
    try {
      const depths = await this.#client.insist(release);
      if (Array.isArray(depths) && depths.includes(null)) this.#report("a key was not held.");
    } catch (error) {
      if (isUnavailable(error) && !mayBeOnItsWay) void this.#client.cleanUp(release);
      if (meansLoss(error)) this.#report(error.message);
      if (!this.#loss) throw error;
    } finally {
      if (mayBeOnItsWay) void this.#client.cleanUp(command("ABANDON", keys, owner));
    }
    if (this.#loss) throw this.#loss;
  }

  #keep(grant: Grant): void {
    if (this.timeLeftMs() === 0) return void grant.forget();
    // Word of a loss goes to the latest request.
    if (grant.number < this.#grant.number) {
      this.#grant.until = Math.max(this.#grant.until, grant.until);
      return void grant.forget();
    }
    if (grant !== this.#grant) this.#grant.forget();
    grant.until = Math.max(this.#grant.until, grant.until);
    this.#grant = grant;
    this.#schedule(this.timeLeftMs() - (this.#renewalMs * 2) / 3);
    void grant.trouble.then((error) => {
      if (meansLoss(error)) this.cancel(error);
      else if (isUnavailable(error)) this.#schedule(0);
    });
  }

  /** Sets the timer to the next renewal, or to just after the end of the lease if that is sooner. */
  #schedule(delayMs: number): void {
    const leftMs = this.timeLeftMs();
    if (leftMs === 0) return;
    clearTimeout(this.#timer);
    this.#timer = startTimer(delayMs < leftMs - 1 ? delayMs : leftMs + 2, () => this.#renew());
  }

  async #renew(): Promise<void> {
    this.#schedule(Infinity);
    // The shortest lease adds no time, and only brings the hold back into a session.
    const leaseMs = this.#renewalMs || 1;
    try {
      const { spanMs } = await this.change("RENEW", this.claim.keys, `${leaseMs}`);
      if (spanMs >= leaseMs - 2) return;
      // A renewal that falls short has reached `maxHoldMs`, and no other could add to it.
      this.#renewalMs = 0;
      this.#schedule(Infinity);
    } catch {
      this.#schedule(Math.min(LONGEST_PAUSE_MS, this.#renewalMs / 10 || Infinity));
    }
  }

  #report(reason: string): void {
    this.#loss ??= lostError(this.claim.keys, reason);
    this.#controller?.abort(this.#loss);
  }

  #stop(): void {
    clearTimeout(this.#timer);
    // The registry would keep the lease in memory until a full collection.
    dropped.unregister(this);
    this.#spareAtExit?.();
    this.#client.active.delete(this);
    this.#grant.forget();
    // Hand-over-hand locking would otherwise keep every earlier hold in memory.
    this.claim.outers = this.claim.outers.filter((lease) => !lease.ended);
  }
}
