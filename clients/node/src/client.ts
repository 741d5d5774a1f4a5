import { randomUUID } from "node:crypto";
import { onAbort } from "./abort.js";
import { Call } from "./call.js";
import { closedError } from "./failures.js";
import type { Command, Library } from "./library.js";
import { type Grant, Sessions } from "./sessions.js";
import type { ClientTerms } from "./settings.js";
import { now, sleep } from "./time.js";

/** How long `connectLock` and `close` wait. */
export const PATIENCE_MS = 1000;
/** A release after `close` keeps the process alive, so it gets no more than this. */
const LAST_RELEASE_MS = 3000;
/** How long a command may be on its way, and so how long a clean-up goes on. */
const LONGEST_DELAY_MS = 60_000;

/** What the waits and holds of one `connectLock` share. */
export class Client {
  readonly terms: ClientTerms;
  readonly sessions: Sessions;
  /** The calls and the holds that `close` must end. */
  readonly active = new Set<{ cancel(reason: Error): void }>();
  /** How many functions are running under `lock`. */
  working = 0;
  state: "open" | "closing" | "closed" = "open";
  readonly #cleanUps = new Set<Call>();

  constructor(library: Library, terms: ClientTerms) {
    this.terms = terms;
    this.sessions = new Sessions(library, randomUUID(), terms.timeoutMs);
  }

  /** Lets `close` and the caller's signal cancel a call. */
  async guard<T>(call: Call, signal: AbortSignal | undefined, run: () => Promise<T>): Promise<T> {
    signal?.throwIfAborted();
    if (this.state !== "open") throw closedError();
    const forgetSignal = onAbort(signal, () => call.cancel(signal?.reason));
    this.active.add(call);
    try {
      return await run();
    } finally {
      this.active.delete(call);
      forgetSignal();
    }
  }

  /** Repeats a holder's request until it has an outcome, or the time limit has passed. */
  ask(word: () => Command, signal?: AbortSignal): Promise<Grant> {
    const call = new Call();
    const attempt = () => this.sessions.ask(call, word);
    return this.guard(call, signal, () => call.run(this.terms.timeoutMs, attempt));
  }

  /** Repeats a command that changes nothing, in the same way. */
  read(command: Command): Promise<unknown> {
    const call = new Call();
    const attempt = () => call.race(this.sessions.commands.send(command));
    return this.guard(call, undefined, () => call.run(this.terms.timeoutMs, attempt));
  }

  /** Repeats a command that gives a lock up. After `close` it connects for that alone. */
  async insist(command: Command, limitMs = this.terms.timeoutMs): Promise<unknown> {
    const [call, { commands }] = [new Call(), this.sessions];
    if (this.state === "closed") limitMs = Math.min(limitMs, LAST_RELEASE_MS);
    this.#cleanUps.add(call);
    try {
      return await call.run(limitMs, () => call.race(commands.send(command)));
    } finally {
      this.#cleanUps.delete(call);
      if (this.state === "closed" && this.#cleanUps.size === 0) commands.close();
    }
  }

  /** If this fails, a hold that is left runs out by itself. */
  async cleanUp(command: Command): Promise<void> {
    if (this.state !== "closed") await this.insist(command, LONGEST_DELAY_MS).catch(() => {});
  }

  async close(): Promise<void> {
    this.state = "closing";
    for (const each of this.active) each.cancel(closedError());
    const deadline = now() + PATIENCE_MS;
    do await sleep(2);
    while (this.working + this.#cleanUps.size > 0 && now() < deadline);
    this.state = "closed";
    for (const call of this.#cleanUps) call.cancel(closedError());
    for (const link of [this.sessions.commands, this.sessions.polls]) link.close();
  }
}
