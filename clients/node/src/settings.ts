// Checks the caller's arguments, and fills in the defaults.
import type { ClientSettings, Keys, LockSettings, ResumeSettings } from "./types.js";

/** The longest time that the server takes. */
export const YEAR_MS = 365 * 24 * 3600 * 1000;
const MOST_KEYS = 1000;
const DEFAULT_LEASE_MS = 30_000;

export interface HoldTerms {
  leaseMs: number;
  autoRenew: boolean;
  signal: AbortSignal | undefined;
}

export interface LockTerms extends HoldTerms {
  waitMs: number;
  recheckMs: number;
  maxHoldMs: number;
  /** Options for every `DLOCK.ACQUIRE` of the acquisition. */
  options: (string | number)[];
}

export function integer(name: string, value: unknown, least = 1, most = YEAR_MS): number {
  if (typeof value !== "number") throw new TypeError(`${name} must be a number.`);
  if (!Number.isInteger(value) || value < least || value > most) {
    throw new RangeError(`${name} must be a whole number from ${least} to ${most}, not ${value}.`);
  }
  return value;
}

function flag(name: string, value: unknown): boolean {
  if (typeof value !== "boolean") throw new TypeError(`${name} must be true or false.`);
  return value;
}

export function keyList(keys: Keys): string[] {
  const list: unknown[] = Array.isArray(keys) ? [...new Set(keys)] : [keys];
  if (!list.every((key) => typeof key === "string")) throw new TypeError("A key must be a string.");
  integer("The number of keys", list.length, 1, MOST_KEYS);
  return list;
}

export function clientTerms({ timeoutMs = 5000, foreignIsBusy = false }: ClientSettings) {
  return {
    timeoutMs: integer("timeoutMs", timeoutMs, 1, 2 ** 31 - 1),
    foreignIsBusy: flag("foreignIsBusy", foreignIsBusy),
  };
}

export type ClientTerms = ReturnType<typeof clientTerms>;

export function holdTerms(settings: ResumeSettings, maxHoldMs = Infinity): HoldTerms {
  const { leaseMs = Math.min(DEFAULT_LEASE_MS, maxHoldMs), autoRenew = true, signal } = settings;
  if (signal !== undefined && typeof signal?.throwIfAborted !== "function") {
    throw new TypeError("signal must be an AbortSignal.");
  }
  return {
    leaseMs: integer("leaseMs", leaseMs, 1, Math.min(maxHoldMs, YEAR_MS)),
    autoRenew: flag("autoRenew", autoRenew),
    signal,
  };
}

const LOCK_SETTINGS: Record<keyof LockSettings, true> = {
  autoRenew: true,
  inside: true,
  leaseMs: true,
  limit: true,
  maxHoldMs: true,
  minHoldMs: true,
  recheckMs: true,
  shared: true,
  signal: true,
  waitMs: true,
  weight: true,
};

export function lockTerms(settings: LockSettings): LockTerms {
  // To ignore a mistyped `minHoldMs` or `limit` would give a different lock in silence.
  const unknown = Object.keys(settings).find((name) => !Object.hasOwn(LOCK_SETTINGS, name));
  if (unknown !== undefined) throw new TypeError(`${unknown} is not a setting of a lock.`);
  const { limit, weight, minHoldMs, maxHoldMs, shared = limit !== undefined } = settings;
  const { waitMs = 10_000, recheckMs = 2000 } = settings;
  if (typeof waitMs !== "number" || Number.isNaN(waitMs)) {
    throw new TypeError("waitMs must be a number.");
  }
  if (limit !== undefined && !shared) throw new TypeError("limit needs a shared hold.");
  if (weight !== undefined && limit === undefined) throw new TypeError("weight needs a limit.");

  const options: (string | number)[] = flag("shared", shared) ? ["SHARED"] : [];
  const { MAX_SAFE_INTEGER } = Number;
  if (limit !== undefined) options.push("LIMIT", integer("limit", limit, 1, MAX_SAFE_INTEGER));
  if (weight !== undefined) options.push("WEIGHT", integer("weight", weight, 1, limit));
  if (minHoldMs !== undefined) options.push("MINHOLD", integer("minHoldMs", minHoldMs));
  if (maxHoldMs !== undefined) options.push("MAXHOLD", integer("maxHoldMs", maxHoldMs));
  const cap = maxHoldMs ?? Infinity;
  return {
    ...holdTerms(settings, cap),
    waitMs,
    recheckMs: integer("recheckMs", recheckMs),
    maxHoldMs: cap,
    options,
  };
}
