import { closedError, fromLibrary, isUnavailable, noAnswer } from "./failures.js";
import type { Command, Connection, Library } from "./library.js";
import { now, sleep } from "./time.js";

const REDIAL_MS = 100;
/** To replace a younger connection would only find the same servers again. */
const SHORTEST_USE_MS = 500;
/** A dial that runs out of the first is followed by dials with the second, for a slow machine. */
const DIAL_LIMITS_MS = { first: 10_000, later: 60_000 };
/** Silence is counted in ticks, so that a blocked event loop is not taken for a silent server. */
const TICKS_TO_STALL = 5;

/** One connection, with the functions that fail whatever waits on it, oldest first. */
type Line = { connection: Connection; waiting: Set<(error: Error) => void>; drop(): void };

/** Has one connection at a time. After a failure it makes another, which finds a new primary. */
export class Link {
  current: Line | undefined;
  readonly #library: Library;
  readonly #stallMs: number;
  readonly #lines = new Set<Line>();
  #dial: Promise<Line> | undefined;
  #dialedAt = -Infinity;
  #readyAt = Infinity;
  #dialLimitMs = DIAL_LIMITS_MS.first;

  constructor(library: Library, stallMs: number) {
    this.#library = library;
    this.#stallMs = stallMs;
  }

  connect(): Promise<Line> {
    this.#dial ??= this.#open().finally(() => {
      this.#dial = undefined;
    });
    return this.#dial;
  }

  async send(command: Command): Promise<unknown> {
    const line = this.current ?? (await this.connect());
    return this.#await(line, line.connection.send(command));
  }

  /** `connect` works afterwards too. */
  close(): void {
    for (const line of this.#lines) line.drop();
  }

  #await<T>(line: Line, reply: Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      const onFailure = (cause: unknown) => {
        const error = fromLibrary(cause);
        // The line stays open for the other commands, which may be for other nodes.
        const isOld = line === this.current && now() > this.#readyAt + SHORTEST_USE_MS;
        if (isOld && isUnavailable(error)) this.current = undefined;
        reject(error);
      };
      line.waiting.add(reject);
      reply.then(resolve, onFailure).then(() => line.waiting.delete(reject));
    });
  }

  async #open(): Promise<Line> {
    const drop = (error = closedError()) => {
      if (!this.#lines.delete(line)) return;
      if (line === this.current) this.current = undefined;
      clearInterval(watchdog);
      for (const reject of line.waiting) reject(error);
      // Not from inside one of the library's own events, whose state may be half changed.
      Promise.resolve()
        .then(connection.destroy)
        .catch(() => {});
    };
    // The server may have run a command, whatever it then said to the connection.
    let isReady = false;
    const connection = this.#library.open((cause) =>
      drop(isReady ? noAnswer() : fromLibrary(cause)),
    );
    const line: Line = { connection, waiting: new Set(), drop };
    this.#lines.add(line);
    let watchdog = setTimeout(() => {
      this.#dialLimitMs = DIAL_LIMITS_MS.later;
      drop(noAnswer());
    }, this.#dialLimitMs);
    try {
      await this.#await(line, sleep(this.#dialedAt + REDIAL_MS - now()));
      this.#dialedAt = now();
      await this.#await(line, connection.connect());
    } catch (error) {
      drop();
      throw error;
    }
    if (!this.#lines.has(line)) throw noAnswer();
    clearTimeout(watchdog);
    isReady = true;
    this.current = line;
    this.#readyAt = now();
    this.#dialLimitMs = DIAL_LIMITS_MS.first;
    watchdog = this.#watch(line, () => drop(noAnswer()));
    return line;
  }

  /** Drops a line whose oldest command gets no reply, or that is out of use and has finished. */
  #watch(line: Line, drop: () => void): NodeJS.Timeout {
    let suspect: unknown;
    let ticks = 0;
    return setInterval(() => {
      const [oldest] = line.waiting;
      ticks = oldest === suspect ? ticks + 1 : 1;
      suspect = oldest;
      if (oldest ? ticks >= TICKS_TO_STALL : line !== this.current) drop();
    }, this.#stallMs / TICKS_TO_STALL);
  }
}
