import { type LockError, LockUnavailable } from "./errors.js";
import { fromNetwork, fromReply } from "./failures.js";
import type { Connection, Library } from "./library.js";
import { alarm, now } from "./time.js";

const REDIAL_MS = 100;
/** The pause before a dial while another is under way, or while the old connection still works. */
const SPARE_DIAL_MS = 500;
/** A replaced connection stays open for this long, so that its waiters can move their places. */
const LINGER_MS = 2000;

/** Told when the connection changes, or why a new one could not be made. */
type Watcher = (failure?: LockError) => void;

/** Provides one working connection, and makes another when that breaks or is in doubt. */
export class Link {
  current: Connection | undefined;
  readonly watchers = new Set<Watcher>();
  readonly #library: Library;
  readonly #timeoutMs: number;
  readonly #prepare: ((connection: Connection) => Promise<unknown>) | undefined;
  /** Connections that are not ready yet, oldest first, with the means to cancel their timers. */
  readonly #dialing = new Map<Connection, () => void>();
  readonly #lingering = new Map<Connection, () => void>();
  #dialedAt = -Infinity;
  #cancelDial: (() => void) | undefined;
  #closed = false;

  constructor(
    library: Library,
    timeoutMs: number,
    prepare?: (connection: Connection) => Promise<unknown>,
  ) {
    this.#library = library;
    this.#timeoutMs = timeoutMs;
    this.#prepare = prepare;
  }

  /** Starts a new connection, as soon as the pause since the last one allows. */
  dial(): void {
    if (this.#closed || this.#cancelDial) return;
    const pause = this.current || this.#dialing.size > 0 ? SPARE_DIAL_MS : REDIAL_MS;
    this.#cancelDial = alarm(this.#dialedAt + pause, () => {
      this.#cancelDial = undefined;
      this.#open();
    });
  }

  /** Resolves when the first try to connect has ended, either way. */
  start(): Promise<void> {
    return new Promise((resolve) => {
      const watcher = () => {
        this.watchers.delete(watcher);
        resolve();
      };
      this.watchers.add(watcher);
      this.dial();
    });
  }

  /** `connection` stays in use until the new one is ready, since the server may only be slow. */
  replace(connection: Connection | undefined): void {
    if (connection === this.current) this.dial();
  }

  close(): void {
    this.#closed = true;
    this.#cancelDial?.();
    for (const spare of [...this.#dialing.keys(), ...this.#lingering.keys()]) this.#drop(spare);
    if (this.current) this.#drop(this.current);
    this.#tell();
  }

  #open(): void {
    this.#dialedAt = now();
    // The oldest dial gets its full time, for a slow network. The newest finds one that has healed.
    const [, newest] = this.#dialing.keys();
    if (newest) this.#drop(newest);
    let connection: Connection;
    try {
      connection = this.#library.open({
        broken: (cause) => this.#fail(connection, this.#explain(cause)),
        impaired: () => this.replace(connection),
      });
    } catch (cause) {
      this.#tell(this.#explain(cause));
      return;
    }
    const expire = () => this.#fail(connection, new LockUnavailable("The server did not answer."));
    this.#dialing.set(connection, alarm(now() + this.#timeoutMs, expire));
    connection
      .connect()
      .then(() => this.#dialing.has(connection) && this.#prepare?.(connection))
      .then(
        () => this.#adopt(connection),
        (cause) => this.#fail(connection, this.#explain(cause)),
      );
  }

  #adopt(connection: Connection): void {
    const cancelExpiry = this.#dialing.get(connection);
    if (!cancelExpiry) return;
    cancelExpiry();
    this.#dialing.delete(connection);
    for (const rival of this.#dialing.keys()) this.#drop(rival);
    this.#cancelDial?.();
    this.#cancelDial = undefined;
    const old = this.current;
    if (old) {
      const cancel = alarm(now() + LINGER_MS, () => this.#drop(old));
      this.#lingering.set(old, cancel);
    }
    this.current = connection;
    this.#tell();
  }

  #fail(connection: Connection, failure: LockError): void {
    const wasCurrent = connection === this.current;
    const wasDialing = this.#dialing.has(connection);
    if (!wasCurrent && !wasDialing && !this.#lingering.has(connection)) return;
    this.#drop(connection);
    if (wasCurrent) this.#tell();
    else if (wasDialing && !this.current) this.#tell(failure);
  }

  #drop(connection: Connection): void {
    for (const spares of [this.#dialing, this.#lingering]) {
      spares.get(connection)?.();
      spares.delete(connection);
    }
    if (connection === this.current) this.current = undefined;
    // Not from inside one of the library's own events, whose state may be half changed.
    queueMicrotask(() => connection.destroy());
  }

  #explain(cause: unknown): LockError {
    return this.#library.isReply(cause) ? fromReply(cause) : fromNetwork(cause);
  }

  #tell(failure?: LockError): void {
    for (const watcher of this.watchers) watcher(failure);
  }
}
