import { randomUUID } from "node:crypto";
import { setImmediate } from "node:timers/promises";
import { createLocks } from "./locks.js";
import { MemoryLibrary, requestOf } from "./memory-library.js";
import { MemoryTable } from "./memory-table.js";
import { YEAR_MS } from "./settings.js";
import type { ClientSettings, Locks } from "./types.js";

export * from "./index.js";

/** Takes the place of a server in unit tests. The real client runs on it, inside this process. */
export class StandIn {
  readonly #table = new MemoryTable();

  /** Gives what `connectLock` gives. All the clients of one stand-in share its locks. */
  connect(settings: ClientSettings = {}): Promise<Locks> {
    return createLocks(new MemoryLibrary(this.#table), settings);
  }

  /** Another owner takes the lock, in its turn, and keeps it until you call the returned function. */
  block(key: string): () => void {
    const [table, owner] = [this.#table, `stand-in:${randomUUID()}`];
    const request = requestOf([key], owner, [`${YEAR_MS}`, "WAIT", `${YEAR_MS}`], () => {});
    table.change(() => table.acquire(request));
    return () => table.change(() => table.abandon(owner));
  }

  /** Ends every hold of the lock, as `DEL` does. Their signals have aborted when this resolves. */
  async lose(key: string): Promise<void> {
    this.#table.change(() => this.#table.delete(key));
    await setImmediate();
  }
}
