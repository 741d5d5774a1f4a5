// Turns what the server says, and what the Redis libraries throw, into the errors of this package.
import * as errors from "./errors.js";

const NO_MODULE = /^ERR (unknown command .DLOCK\.|syntax error: unknown option)/i;
const REPLIES: [RegExp, typeof errors.LockError][] = [
  [/^(TIMEOUT|CANCELLED)\b/, errors.LockBusy],
  [/^GRACE\b/, errors.LockGrace],
  [/^DEADLOCK\b/, errors.LockDeadlock],
  [/^NOTHELD\b/, errors.LockLost],
  [/^(NOAUTH|WRONGPASS|NOPERM|DENIED|ERR AUTH)\b/, errors.LockDenied],
  [/^(READONLY|NOREPLICAS|MISCONF|MASTERDOWN|UNBLOCKED|REDIRECT|MOVED)\b/, errors.LockUnavailable],
  [/^(ASK|TRYAGAIN|CLUSTERDOWN|LOADING|BUSY|NOSESSION|TOOMANY)\b/, errors.LockUnavailable],
  [/^ERR max number of clients/, errors.LockUnavailable],
];

/** The errors that are the server's own answer to a command. */
export const refusals = new WeakSet<object>();

export const noAnswer = (): Error => new errors.LockUnavailable("The server did not answer.");
export const closedError = (): Error => new errors.LockUnavailable("The lock client is closed.");
export const isUnavailable = (error: unknown): boolean => error instanceof errors.LockUnavailable;

/** Escapes whatever could forge a line in a log, or steer a terminal. */
function inert(text: string): string {
  const hex = (character: string) => `\\u{${character.codePointAt(0)?.toString(16)}}`;
  return text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, hex);
}

export function quote([first, ...others]: readonly unknown[]): string {
  return inert(JSON.stringify(`${first}`)) + (others.length ? ` and ${others.length} more` : "");
}

export function fromReply(reply: string): Error {
  const Kind = REPLIES.find(([pattern]) => pattern.test(reply))?.[1] ?? errors.LockRefused;
  const error = NO_MODULE.test(reply)
    ? new errors.LockNoModule("The server needs the DLOCK module, 0.3.0 or later.")
    : new Kind(inert(reply));
  refusals.add(error);
  return error;
}

/** A reply is known by its code in capitals, since each release of a library has its own classes. */
export function fromLibrary(cause: unknown): Error {
  const { message, code } = Object(cause) as Partial<NodeJS.ErrnoException>;
  const text = String(message || code || cause);
  // A reply is not kept as the cause, since the server can repeat a key in it.
  if (code === undefined && /^[A-Z]{3,} /.test(text)) return fromReply(text);
  return new errors.LockUnavailable(`The connection failed: ${inert(text)}`, { cause });
}

export function hasCode(error: unknown, code: string): boolean {
  return error instanceof errors.LockError && error.message.startsWith(`${code} `);
}

/** A key that was overwritten with another type is a lost hold too. */
export function meansLoss(error: unknown): error is errors.LockError {
  return error instanceof errors.LockLost || hasCode(error, "WRONGTYPE");
}

export function lostError(keys: readonly unknown[], reason: string): errors.LockLost {
  const sentence = reason.replace(/^NOTHELD /, "");
  return new errors.LockLost(`NOTHELD The hold on ${quote(keys)} is lost: ${sentence}`);
}
