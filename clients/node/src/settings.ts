// Checks the caller's arguments, and fills in the defaults.
import type { Word } from "./library.js";
import type { ClientSettings, Keys, LockSettings, ResumeSettings } from "./types.js";

/** The longest time that the server takes. */
export const YEAR_MS = 365 * 24 * 3600 * 1000;
const MOST_KEYS = 1000;
const MOST_LABEL_BYTES = 128;
const DEFAULT_LEASE_MS = 30_000;
const LOCK_SETTINGS = new Set<string>([
  ...(["waitMs", "leaseMs", "signal", "autoRenew", "label", "inside"] as const),
  ...(["shared", "limit", "weight", "minHoldMs", "maxHoldMs"] as const),
] satisfies (keyof LockSettings)[]);

export interface HoldTerms {
  leaseMs: number;
  autoRenew: boolean;
  signal: AbortSignal | undefined;
}

export interface LockTerms extends HoldTerms {
  waitMs: number;
  label: string;
  /** Options for every `DLOCK.ACQUIRE` of the acquisition. */
  options: string[];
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

export function keyList(keys: Keys, prefix: Word = ""): Word[] {
  const list: unknown[] = Array.isArray(keys) ? [...new Set(keys)] : [keys];
  if (!list.every((key) => typeof key === "string")) throw new TypeError("A key must be a string.");
  integer("The number of keys", list.length, 1, MOST_KEYS);
  if (typeof prefix === "string") return list.map((key) => prefix + key);
  return list.map((key) => Buffer.concat([prefix, Buffer.from(key)]));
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

export function lockTerms(settings: LockSettings): LockTerms {
  const { limit, weight, minHoldMs, maxHoldMs, shared = limit !== undefined } = settings;
  const { waitMs = 10_000, label = "" } = settings;
  // To ignore a mistyped `minHoldMs` or `limit` would give a different lock in silence.
  const unknown = Object.keys(settings).find((name) => !LOCK_SETTINGS.has(name));
  if (unknown !== undefined) throw new TypeError(`${unknown} is not a setting of a lock.`);
  if (typeof waitMs !== "number" || Number.isNaN(waitMs)) {
    throw new TypeError("waitMs must be a number.");
  }
  if (typeof label !== "string") throw new TypeError("label must be a string.");
  if (Buffer.byteLength(label) > MOST_LABEL_BYTES) {
    throw new RangeError(`A label may have ${MOST_LABEL_BYTES} bytes at most.`);
  }
  if (limit !== undefined && !shared) throw new TypeError("limit needs a shared hold.");
  if (weight !== undefined && limit === undefined) throw new TypeError("weight needs a limit.");

  const options: (string | number)[] = flag("shared", shared) ? ["SHARED"] : [];
  const { MAX_SAFE_INTEGER } = Number;
  if (limit !== undefined) options.push("LIMIT", integer("limit", limit, 1, MAX_SAFE_INTEGER));
  if (weight !== undefined) options.push("WEIGHT", integer("weight", weight, 1, limit));
  if (minHoldMs !== undefined) options.push("MINHOLD", integer("minHoldMs", minHoldMs));
  if (maxHoldMs !== undefined) options.push("MAXHOLD", integer("maxHoldMs", maxHoldMs));
  const { leaseMs, autoRenew, signal } = holdTerms(settings, maxHoldMs);
  return { leaseMs, autoRenew, signal, waitMs, label, options: options.map(String) };
}
