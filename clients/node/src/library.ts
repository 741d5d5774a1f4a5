// What the package needs from a Redis library.

export type Word = string | Buffer;
/** `key` is among the words too. It says which node of a cluster gets the command. */
export type Command = { name: string; words: Word[]; key: Word };

/** A copy of the user's client. It connects once, and is replaced when it fails. */
export interface Connection {
  connect(): Promise<unknown>;
  send(command: Command): Promise<unknown>;
  destroy(): unknown;
}

export interface Library {
  keyPrefix: Word | undefined;
  /** The connection is the user's own, so no command may block it. */
  isShared?: boolean;
  /** Whether the user's client has gone to another database than its copies. */
  hasMoved?(): boolean;
  open(onBroken: (cause: unknown) => void): Connection;
}

export function command(verb: string, keys: readonly Word[], ...rest: Word[]): Command {
  const key = keys[0] as Word;
  if (keys.length === 1) return { key, name: `DLOCK.${verb}`, words: [key, ...rest] };
  return { key, name: `DLOCK.M${verb}`, words: [`${keys.length}`, ...keys, ...rest] };
}
