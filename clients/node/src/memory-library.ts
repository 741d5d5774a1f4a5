// Answers one client's commands from a table in memory, in place of a Redis library and a server.
import { setImmediate } from "node:timers/promises";
import type { Command, Connection, Library } from "./library.js";
import { freeAt, type MemoryTable, type Request, type Tell } from "./memory-table.js";

const SESSION_ID = 1;
const NOT_HELD = "NOTHELD the owner does not hold the lock";

/** `words` are the lease and the options. */
export function requestOf(keys: string[], owner: string, words: string[], tell: Tell): Request {
  const option = (name: string, otherwise: number) =>
    words.includes(name) ? Number(words[words.indexOf(name) + 1]) : otherwise;
  const firstToken = words.indexOf("HOLDING") + 2;
  return {
    keys,
    owner,
    leaseMs: Number(words[0]),
    waitMs: option("WAIT", 0),
    isShared: words.includes("SHARED"),
    limit: option("LIMIT", Infinity),
    weight: option("WEIGHT", 1),
    minHoldMs: option("MINHOLD", 0),
    maxHoldMs: option("MAXHOLD", Infinity),
    holding: words.slice(firstToken, firstToken + option("HOLDING", 0)).map(Number),
    tell,
  };
}

export class MemoryLibrary implements Library {
  readonly keyPrefix = undefined;
  readonly #table: MemoryTable;
  readonly #outcomes: unknown[][] = [];
  #wakePoll: (() => void) | undefined;

  constructor(table: MemoryTable) {
    this.#table = table;
  }

  open(): Connection {
    const send = async (command: Command) => {
      // Timers would never fire in a loop of calls that needed no turn of the event loop.
      await setImmediate();
      if (command.name === "DLOCK.POLL") return this.#poll(Number(command.words.at(-1)));
      return this.#table.change(() => this.#answer(command));
    };
    return { connect: async () => {}, send, destroy: () => {} };
  }

  /** No reply is ever lost, so the cursor has nothing to acknowledge. */
  async #poll(blockMs: number): Promise<unknown> {
    if (this.#outcomes.length === 0) {
      let timer: NodeJS.Timeout | undefined;
      await new Promise<void>((wake) => {
        this.#wakePoll = wake;
        timer = setTimeout(wake, blockMs).unref();
      });
      clearTimeout(timer);
    }
    return [SESSION_ID, this.#outcomes.splice(0)];
  }

  #answer({ name, words }: Command): unknown {
    const table = this.#table;
    const [rest, verb] = [words.map(String), name.replace(/^DLOCK\.M?/, "")];
    const keys = rest.splice(0, name.startsWith("DLOCK.M") ? Number(rest.shift()) : 1);
    const owner = rest.shift() ?? "";
    if (verb === "INFO") return this.#info(keys[0] as string);
    if (verb === "ABANDON") return table.abandon(owner);

    const token = Number(rest[rest.indexOf("TOKEN") + 1]);
    const holds = table.find(keys, owner).filter((hold) => hold.token === token);
    if (verb === "RELEASE") {
      for (const hold of holds) table.release(hold);
      if (holds.length < keys.length) throw new Error(NOT_HELD);
      return 0;
    }

    const tell: Tell = (...outcome) => {
      this.#outcomes.push([rest.at(-1), ...outcome]);
      this.#wakePoll?.();
    };
    if (verb === "ACQUIRE") table.acquire(requestOf(keys, owner, rest, tell));
    else if (holds.length < keys.length) tell(NOT_HELD);
    else {
      if (verb === "DOWNGRADE") for (const hold of holds) hold.isShared = true;
      const leftMs = table.renew(holds, verb === "RENEW" ? Number(rest[0]) : 0, tell);
      tell("OK", leftMs, 0, leftMs);
    }
    // The client then polls from the start, and so hears of a loss with no delay.
    return [SESSION_ID, "PENDING"];
  }

  #info(key: string): unknown {
    const { holds, queue, time } = this.#table;
    const holders = holds.filter((hold) => hold.key === key).sort((a, b) => freeAt(a) - freeAt(b));
    return {
      holders: holders.map((hold) => ({
        owner: hold.owner,
        token: hold.token,
        held_ms: time - hold.grantedAt,
        ttl_ms: freeAt(hold) - time,
      })),
      waiters: queue
        .filter(({ keys }) => keys.includes(key))
        .map(({ owner, askedAt }) => ({ owner, waited_ms: time - askedAt })),
    };
  }
}
