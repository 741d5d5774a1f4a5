import { closedError, fromLibrary, isUnavailable, noAnswer } from "./failures.js";
import type { Command, Connection, Library } from "./library.js";
import { now, sleep } from "./time.js";

const REDIAL_MS = 100;
/** To replace a younger connection would only find the same servers again. */
const SHORTEST_USE_MS = 500;
const LONGEST_DIAL_MS = 10_000;
/** The limits double with each silence, up to this factor, so that a slow machine gets through. */
const MOST_PATIENCE = 4;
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
  #patience = 1;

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
    const reply = await this.#await(line, line.connection.send(command));
    this.#patience = 1;
    return reply;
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
    const onSilence = () => {
      this.#patience = Math.min(2 * this.#patience, MOST_PATIENCE);
      drop(noAnswer());
    };
    let watchdog = setTimeout(onSilence, LONGEST_DIAL_MS * this.#patience);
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
    watchdog = this.#watch(line, onSilence);
    return line;
  }

  /** Drops a line whose oldest command gets no reply, or that is out of use and has finished. */
  #watch(line: Line, onSilence: () => void): NodeJS.Timeout {
    let suspect: unknown;
    let ticks = 0;
    return setInterval(() => {
      const [oldest] = line.waiting;
      ticks = oldest === suspect ? ticks + 1 : 1;
      suspect = oldest;
      if (oldest && ticks >= TICKS_TO_STALL * this.#patience) onSilence();
      else if (!oldest && line !== this.current) line.drop();
    }, this.#stallMs / TICKS_TO_STALL);
  }
}
