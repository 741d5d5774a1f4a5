import { randomUUID } from "node:crypto";
import { LockUnavailable } from "./errors.js";
import { fromReply } from "./failures.js";
import type { Connection, Library } from "./library.js";
import { Link } from "./link.js";
import { alarm, now } from "./time.js";

/** How long a refusal of the channel is believed. An ACL can change. */
const REFUSAL_MS = 60_000;
/** How far a message may lag behind the reply that told of the same grant. */
const MESSAGE_LAG_MS = 1000;

/** Gets the token of a `granted` message, and nothing for any other outcome. */
type Listener = (token?: number) => void;

/** The one subscription on which all the waits of a client hear from the server. */
export class Inbox {
  readonly link: Link;
  /** By owner. */
  readonly listeners = new Map<string, Listener>();
  readonly #channel = `dlock:${randomUUID()}`;
  readonly #library: Library;
  #refusedUntil = 0;
  #expected: { owner: string; cancel: () => void } | undefined;

  constructor(library: Library, timeoutMs: number) {
    this.#library = library;
    this.link = new Link(library, timeoutMs, (connection) => this.#subscribe(connection));
  }

  /** The channel, if the subscription is confirmed. Otherwise this asks for one, for next time. */
  channel(): string | undefined {
    if (now() < this.#refusedUntil) return undefined;
    if (this.link.current) return this.#channel;
    this.link.dial();
    return undefined;
  }

  noteRefusal(): void {
    this.#refusedUntil = now() + REFUSAL_MS;
  }

  /** Subscribes anew unless a message for `owner` comes soon. A dead subscription is silent. */
  expect(owner: string): void {
    if (this.#expected) return;
    const connection = this.link.current;
    const cancel = alarm(now() + MESSAGE_LAG_MS, () => {
      this.#expected = undefined;
      this.link.replace(connection);
    });
    this.#expected = { owner, cancel };
  }

  close(): void {
    this.#expected?.cancel();
    this.link.close();
  }

  async #subscribe(connection: Connection): Promise<void> {
    try {
      await connection.subscribe(this.#channel, (message) => this.#deliver(message));
    } catch (cause) {
      if (this.#library.isReply(cause) && !(fromReply(cause) instanceof LockUnavailable)) {
        this.noteRefusal();
      }
      throw cause;
    }
  }

  #deliver(message: string): void {
    const [token, outcome, owner = ""] = message.split(" ", 3);
    if (this.#expected?.owner === owner) {
      this.#expected.cancel();
      this.#expected = undefined;
    }
    this.listeners.get(owner)?.(outcome === "granted" ? Number(token) : undefined);
  }
}
