import type { Word } from "./library.js";
import type { Command } from "./sender.js";

type Argument = string | number;

/** One owner's claim on some keys, from the first acquire to the release. It words the commands. */
export class Claim {
  readonly keys: readonly string[];
  readonly owner: string;
  /** Copies of the acquire that were sent and not answered. Each could still take the lock. */
  unanswered = 0;
  /** Called when one of those is answered after all. */
  onAnswer: (() => void) | undefined;
  readonly #prefixed: Word[];

  constructor(keys: readonly string[], owner: string, prefix: Word = "") {
    this.keys = keys;
    this.owner = owner;
    this.#prefixed = keys.map((key) =>
      typeof prefix === "string" ? prefix + key : Buffer.concat([prefix, Buffer.from(key)]),
    );
  }

  acquire(leaseMs: number, options: readonly Argument[]): Command {
    const onSend = () => {
      this.unanswered++;
      return () => {
        this.unanswered--;
        this.onAnswer?.();
      };
    };
    return { ...this.#command("ACQUIRE", [leaseMs, "IDEMPOTENT", ...options]), onSend };
  }

  renew(leaseMs: number, token: number): Command {
    return this.#command("RENEW", [leaseMs, "TOKEN", token]);
  }

  /** Without a token, it releases whatever the owner holds. */
  release(token?: number): Command {
    return this.#command("RELEASE", token === undefined ? [] : ["TOKEN", token, "DEPTH", 0]);
  }

  /** On any one of the keys, it ends the whole wait. */
  cancel(): Command {
    return this.#command("CANCEL", [], this.#prefixed.slice(0, 1));
  }

  #command(verb: string, rest: readonly Argument[], keys = this.#prefixed): Command {
    const words = [...keys, this.owner, ...rest.map(String)];
    const key = keys[0] as Word;
    return keys.length === 1
      ? { key, name: `DLOCK.${verb}`, words }
      : { key, name: `DLOCK.M${verb}`, words: [String(keys.length), ...words] };
  }
}
