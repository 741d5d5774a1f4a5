import { onAbort } from "./abort.js";
import { type LockError, LockUnavailable } from "./errors.js";
import { closedError, fromNetwork, fromReply, hasCode } from "./failures.js";
import type { Connection, Library, Word } from "./library.js";
import { Link } from "./link.js";
import { now, Sleeper } from "./time.js";

const FIRST_PAUSE_MS = 5;
const LONGEST_PAUSE_MS = 100;
/** Bounds for the silence after which a connection is in doubt. */
const SHORTEST_STALL_MS = 100;
const LONGEST_STALL_MS = 1000;

export interface Command {
  key: Word;
  name: string;
  words: Word[];
  /** Called for each copy that is sent. The result is called if the server answers that copy. */
  onSend?: () => () => void;
}

export interface Limits {
  /** Gives up at this moment, if that is before the command's own time limit. */
  until?: number;
  signal?: AbortSignal | undefined;
}

export interface Reply {
  value: unknown;
  /** When the copy that got this reply was sent. */
  sentAt: number;
}

/** Sends commands that are safe to repeat, until each has its reply or its time is up. */
export class Sender {
  readonly link: Link;
  readonly timeoutMs: number;
  readonly #library: Library;
  #lastReply = { sentAt: 0, at: -Infinity };
  #closed = false;

  constructor(library: Library, timeoutMs: number) {
    this.link = new Link(library, timeoutMs);
    this.timeoutMs = timeoutMs;
    this.#library = library;
  }

  async send(command: Command, { until = Infinity, signal }: Limits = {}): Promise<Reply> {
    const deadline = Math.min(until, now() + this.timeoutMs);
    const third = (deadline - now()) / 3;
    const stallMs = Math.max(SHORTEST_STALL_MS, Math.min(third, LONGEST_STALL_MS));
    const sleeper = new Sleeper();
    let reply: Reply | undefined;
    let failure: LockError | undefined;
    let pending: { connection: Connection; sentAt: number } | undefined;
    let pauseMs = FIRST_PAUSE_MS;
    let resendAt = 0;

    const sendCopy = (connection: Connection) => {
      const copy = { connection, sentAt: now() };
      pending = copy;
      this.#sendOnce(command, connection, copy.sentAt).then(
        // A slow copy on a replaced connection counts too.
        (value) => {
          reply ??= { value, sentAt: copy.sentAt };
          sleeper.wake();
        },
        (error: LockError) => {
          if (pending !== copy) return;
          pending = undefined;
          failure = error;
          resendAt = now() + pauseMs;
          pauseMs = Math.min(pauseMs * 2, LONGEST_PAUSE_MS);
          sleeper.wake();
        },
      );
    };
    const watcher = (dialFailure?: LockError) => {
      failure = dialFailure ?? failure;
      sleeper.wake();
    };

    this.link.watchers.add(watcher);
    const forgetSignal = onAbort(signal, sleeper.wake);
    try {
      for (;;) {
        if (reply) return reply;
        signal?.throwIfAborted();
        if (this.#closed) throw closedError();
        if (failure && !(failure instanceof LockUnavailable)) throw failure;
        if (now() >= deadline) throw failure ?? new LockUnavailable("The server did not answer.");

        const connection = this.link.current;
        let wakeAt = now() + stallMs;
        if (!connection) {
          this.link.dial();
          wakeAt = now() + LONGEST_PAUSE_MS;
        } else if (pending?.connection !== connection) {
          if (now() >= resendAt) sendCopy(connection);
          else wakeAt = resendAt;
        } else if (this.#isStalled(pending.sentAt, stallMs)) {
          this.link.replace(connection);
          wakeAt = now() + LONGEST_PAUSE_MS;
        }
        await sleeper.sleepUntil(Math.min(wakeAt, deadline));
      }
    } finally {
      forgetSignal();
      this.link.watchers.delete(watcher);
    }
  }

  close(): void {
    this.#closed = true;
    this.link.close();
  }

  async #sendOnce(command: Command, connection: Connection, sentAt: number): Promise<unknown> {
    const onAnswer = command.onSend?.();
    const answered = () => {
      this.#lastReply = { sentAt, at: now() };
      onAnswer?.();
    };
    try {
      const value = await connection.send(command.key, command.name, command.words);
      answered();
      return value;
    } catch (cause) {
      if (!this.#library.isReply(cause)) {
        this.link.replace(connection);
        throw fromNetwork(cause);
      }
      answered();
      const error = fromReply(cause);
      // The address may lead to the new primary by now.
      if (["READONLY", "REDIRECT", "MASTERDOWN"].some((code) => hasCode(error, code))) {
        this.link.replace(connection);
      }
      throw error;
    }
  }

  /** A command is not stalled while the replies to those ahead of it are still coming in. */
  #isStalled(sentAt: number, stallMs: number): boolean {
    const last = this.#lastReply;
    const quietSince = last.sentAt < sentAt ? Math.max(sentAt, last.at) : sentAt;
    return now() - quietSince >= stallMs;
  }
}
