import type { Lease } from "./lease.js";
import { integer } from "./settings.js";
import type { Hold } from "./types.js";

/** The user's side of a lease. Its methods are bound, so that a caller can destructure them. */
export class LiveHold implements Hold {
  readonly owner: string;
  readonly token: number;
  readonly #lease: Lease;

  constructor(lease: Lease) {
    this.owner = lease.claim.owner;
    this.token = lease.claim.token;
    this.#lease = lease;
  }

  /** `hold` and the holds around it, as far as this process is still to end them. */
  static leases(hold: Hold | undefined): Lease[] {
    if (hold === undefined) return [];
    if (!(hold instanceof LiveHold)) throw new TypeError("inside must be a hold.");
    return [...hold.#lease.claim.outers, hold.#lease].filter((lease) => !lease.ended);
  }

  get signal(): AbortSignal {
    return this.#lease.signal;
  }

  readonly timeLeftMs = (): number => Math.floor(this.#lease.timeLeftMs());
  readonly release = (): Promise<void> => this.#lease.release();
  readonly detach = (): void => this.#lease.detach();

  readonly renew = async (leaseMs: number): Promise<number> => {
    const { keys } = this.#lease.claim;
    return (await this.#lease.change("RENEW", keys, `${integer("leaseMs", leaseMs)}`)).value;
  };

  readonly downgrade = async (): Promise<void> => {
    const { keys } = this.#lease.claim;
    for (const key of keys) await this.#lease.change("DOWNGRADE", [key]);
    // The session now knows each key by another request. This brings them under one again.
    if (keys.length > 1) await this.renew(1);
  };

  /** The caller of an earlier `release` has been given its error already. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.#lease.ended?.catch(() => {}) ?? this.release();
  }
}
