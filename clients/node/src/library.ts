// What the package needs from a Redis library.

export type Word = string | Buffer;

/**
 * A copy of the user's client, which may be for Sentinel or a cluster. It connects once and is then
 * thrown away, so that the library has no reconnection after which it could send an old command.
 */
export interface Connection {
  connect(): Promise<unknown>;
  /** `key` is among the words too. It says which node of a cluster gets the command. */
  send(key: Word, command: string, words: Word[]): Promise<unknown>;
  subscribe(channel: string, onMessage: (message: string) => void): Promise<unknown>;
  /** Closes its sockets in any state, and does not throw. */
  destroy(): void;
}

export interface ConnectionEvents {
  /** The connection is of no more use. */
  broken(cause: unknown): void;
  /** It has lost one node of a cluster, and still serves the others. */
  impaired(): void;
}

export interface Library {
  keyPrefix: Word | undefined;
  open(events: ConnectionEvents): Connection;
  /** Whether the server sent this error. */
  isReply(error: unknown): error is Error;
}

/** The list, begun at another place on each turn, so that one silent Sentinel cannot stop us. */
export function rotated<T>(list: readonly T[], turn: number): T[] {
  const start = turn % list.length;
  return [...list.slice(start), ...list.slice(0, start)];
}
