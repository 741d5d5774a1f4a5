// Turns what the Redis libraries throw into the errors of this package.
import {
  LockDeadlock,
  LockDenied,
  LockError,
  LockGrace,
  LockLost,
  LockNoModule,
  LockRefused,
  LockUnavailable,
} from "./errors.js";

const REPLIES: [RegExp, typeof LockError][] = [
  [/^GRACE\b/, LockGrace],
  [/^DEADLOCK\b/, LockDeadlock],
  [/^NOTHELD\b/, LockLost],
  [/^ERR unknown command .DLOCK\./i, LockNoModule],
  [/^(NOAUTH|WRONGPASS|NOPERM|DENIED|ERR AUTH)\b/, LockDenied],
  [/^(READONLY|NOREPLICAS|MISCONF|MASTERDOWN|UNBLOCKED|REDIRECT)\b/, LockUnavailable],
  [/^(TRYAGAIN|CLUSTERDOWN|LOADING|BUSY|ERR max number of clients)\b/, LockUnavailable],
];

/** Escapes whatever could forge a line in a log, or steer a terminal. */
function inert(text: string): string {
  const hex = (character: string) => `\\u{${character.codePointAt(0)?.toString(16)}}`;
  return text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, hex);
}

export function quote(keys: readonly string[]): string {
  const shown = keys.slice(0, 3).map((key) => inert(JSON.stringify(key)));
  const more = keys.length - shown.length;
  return shown.join(", ") + (more > 0 ? ` and ${more} more` : "");
}

/** The library's error is not kept as the cause, since the server can repeat a key in it. */
export function fromReply(reply: Error): LockError {
  const Kind = REPLIES.find(([pattern]) => pattern.test(reply.message))?.[1] ?? LockRefused;
  return new Kind(inert(reply.message));
}

export function fromNetwork(cause: unknown): LockUnavailable {
  const { message, code } = Object(cause) as Partial<NodeJS.ErrnoException>;
  const reason = inert(String(message || code || cause));
  return new LockUnavailable(`The connection to the server failed: ${reason}`, { cause });
}

export function closedError(): LockUnavailable {
  return new LockUnavailable("The lock client is closed.");
}

export function hasCode(error: unknown, code: string): boolean {
  return error instanceof LockError && error.message.startsWith(`${code} `);
}

/** A key that was overwritten with another type is a lost hold too. */
export function meansLoss(error: unknown): boolean {
  return error instanceof LockLost || hasCode(error, "WRONGTYPE");
}

export function lostError(keys: readonly string[], reason: string): LockLost {
  return new LockLost(`NOTHELD The hold on ${quote(keys)} is lost: ${reason}`);
}
