/// <reference lib="esnext.disposable" preserve="true" />

/** One key, or up to 1,000 that are taken all or none. In a cluster they must share a slot. */
export type Keys = string | readonly string[];

export interface ClientSettings {
  /** The time limit of a call that does not wait for a lock. The default is 5,000. */
  timeoutMs?: number | undefined;
  /** Treats another kind of lock on the key as busy, for a rolling deploy. */
  foreignIsBusy?: boolean | undefined;
}

export interface ResumeSettings {
  /** How long the hold outlives a holder that dies. The default is 30,000, or `maxHoldMs` if less. */
  leaseMs?: number | undefined;
  /** With `false`, only `hold.renew` extends the lease. */
  autoRenew?: boolean | undefined;
  /** Cancels the call, which rejects with the signal's reason. It does not end a granted hold. */
  signal?: AbortSignal | undefined;
}

export interface LockSettings extends ResumeSettings {
  /** The longest wait. 0 tries once, and `Infinity` has no limit. The default is 10,000. */
  waitMs?: number | undefined;
  /** Shares the lock with other shared holders. */
  shared?: boolean | undefined;
  /** Shares the lock, with at most this total weight of holders. */
  limit?: number | undefined;
  /** How much of `limit` this hold takes. The default is 1. */
  weight?: number | undefined;
  /** Keeps the lock taken for this long after the grant, even if it is released sooner. */
  minHoldMs?: number | undefined;
  /** No renewal takes the hold past this time after the grant. */
  maxHoldMs?: number | undefined;
  /** A hold that you will not release before this call ends. The server can then find deadlocks. */
  inside?: Hold | undefined;
  /** Up to 128 bytes that tell people what the hold is for. It ends the owner, after a `#`. */
  label?: string | undefined;
}

export interface CampaignSettings {
  /** How long the lead outlives a leader that dies. The default is 30,000. */
  leaseMs?: number | undefined;
  /** Abort it to resign, as the leader or as a standby. */
  signal?: AbortSignal | undefined;
}

export interface Hold extends AsyncDisposable {
  readonly owner: string;
  /** The fencing token. Pass it to whatever you write to. */
  readonly token: number;
  /** Aborts with a `LockLost` when the hold is lost. */
  readonly signal: AbortSignal;
  /** The time for which the hold is sure to last. It is 0 after a loss, a release or `detach`. */
  timeLeftMs(): number;
  /** Makes the hold last at least `leaseMs` from now, within its cap. Returns the time left. */
  renew(leaseMs: number): Promise<number>;
  /** Makes an exclusive hold shared, with no gap. It changes several keys one by one. */
  downgrade(): Promise<void>;
  /** Rejects with `LockLost` if the hold was lost. A second call has the result of the first. */
  release(): Promise<void>;
  /** Stops renewing and leaves the hold for `resume`. Throws `LockLost` if the hold was lost. */
  detach(): void;
}

export interface Holder {
  owner: string;
  /** It is empty if the owner has none. */
  label: string;
  token: number;
  heldMs: number;
  timeLeftMs: number;
  revoked: boolean;
}

export interface Waiter {
  owner: string;
  label: string;
  waitedMs: number;
}

/** The server lists 100 of each at most. The waiters are in the order of the queue. */
export interface LockStatus {
  holders: Holder[];
  waiters: Waiter[];
}

/** One candidate's time as the leader. */
export interface Term {
  /** The fencing token, which rises with each term. */
  readonly token: number;
  /** Aborts when the lead is lost, and when the candidate resigns. */
  readonly signal: AbortSignal;
  /** It is for `inside` and `timeLeftMs`. Its own signal does not tell of a resignation. */
  readonly hold: Hold;
}

export interface Leader {
  value: string;
  token: number;
}

/** These functions do not use `this`, so they can be taken out of the object. */
export interface Locks {
  /** Holds the lock while `work` runs. An error from `work` wins over one from the release. */
  lock<T>(
    keys: Keys,
    work: (hold: Hold) => T | PromiseLike<T>,
    settings?: LockSettings,
  ): Promise<T>;
  /** Takes the lock, for `await using` or a later `hold.release()`. */
  acquire(keys: Keys, settings?: LockSettings): Promise<Hold>;
  /** Takes over a hold that was detached, in this process or another. */
  resume(keys: Keys, owner: string, token: number, settings?: ResumeSettings): Promise<Hold>;
  /** Asks who holds the lock and who waits for it, in any process. */
  inspect(key: string): Promise<LockStatus>;
  /**
   * Waits for its turn to lead, runs `lead`, and campaigns again after a loss. It resolves once the
   * candidate has resigned, which it also does if `lead` returns or throws by itself.
   */
  campaign(
    key: string,
    value: string,
    lead: (term: Term) => unknown,
    settings?: CampaignSettings,
  ): Promise<void>;
  /** Asks who leads. A holder that is revoked, or is no candidate, is no leader. */
  leader(key: string): Promise<Leader | undefined>;
  /**
   * Ends the waits and closes the package's own connections, within a second. Holds that remain are
   * lost. Each is released when its function ends, by `release`, or when the process ends.
   */
  close(): Promise<void>;
}
