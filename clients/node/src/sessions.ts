import type { Call } from "./call.js";
import { LockUnavailable } from "./errors.js";
import { fromReply, hasCode, isUnavailable, refusals } from "./failures.js";
import { type Command, command, type Library, type Word } from "./library.js";
import { Link } from "./link.js";
import { LONGEST_PAUSE_MS, now, sleep } from "./time.js";

const POLL_MS = 2000;
/** It spares a short hold its poll. */
const POLL_DELAY_MS = 100;
/** The pause between polls that may not block. */
const SHARED_POLL_PAUSE_MS = 20;

/** An outcome as the server words it, or the reason why none will come. */
type News = unknown[] | Error;
type Request = { key: Word; tell(news: News): void };
/** One node's, for as long as that node remembers it. `start` is there until its polls begin. */
type Session = { id: number; requests: Set<Request>; start: NodeJS.Timeout | undefined };

/** A request that has succeeded. Whoever gets one must `forget` it in the end. */
export interface Grant {
  number: number;
  value: number;
  spanMs: number;
  until: number;
  /** Word that the hold is lost, or that its session is. */
  trouble: Promise<Error>;
  forget(): void;
}

const asError = (news: News): Error => (news instanceof Error ? news : fromReply(`${news[1]}`));

/** Sends requests, and polls each node for their outcomes on a connection of its own. */
export class Sessions {
  readonly commands: Link;
  readonly polls: Link;
  readonly #name: string;
  readonly #blockMs: number;
  readonly #sessions = new Map<number, Session>();
  readonly #requests = new Map<number, Request>();
  #serial = 0;

  constructor(library: Library, name: string, timeoutMs: number) {
    this.commands = new Link(library, timeoutMs / 2);
    this.polls = new Link(library, 2.5 * POLL_MS);
    this.#name = name;
    this.#blockMs = library.isShared ? 0 : POLL_MS;
  }

  /** It words the command once there is a connection, so a call that has ended sends nothing. */
  async ask(call: Call, word: () => Command): Promise<Grant> {
    while (!this.commands.current) await call.race(this.commands.connect());
    const [sent, number, sentAt] = [word(), ++this.#serial, now()];
    sent.words.push("SESSION", this.#name, `${number}`);
    // There are two pieces of news at most, and they can overtake the reply.
    const listeners: ((news: News) => void)[] = [];
    const listen = () => new Promise<News>((resolve) => listeners.push(resolve));
    const [first, second] = [listen(), listen()];
    const request: Request = { key: sent.key, tell: (news) => listeners.shift()?.(news) };
    let session: Session | undefined;
    const forget = () => this.#requests.delete(number) && session?.requests.delete(request);
    this.#requests.set(number, request);
    call.unrefused++;
    try {
      const reply = (await call.race(this.commands.send(sent))) as unknown[];
      const isPending = `${reply[1]}` === "PENDING";
      session = this.#sessions.get(Number(reply[0])) ?? this.#open(Number(reply[0]));
      session.requests.add(request);
      if (isPending && session.start) void this.#poll(session);
      const outcome = isPending ? await call.race(first) : reply;
      if (outcome instanceof Error || `${outcome[1]}` !== "OK") throw asError(outcome);
      const [value = 0, waitedMs = 0, leftMs = 0] = outcome.slice(2).map(Number);
      if (leftMs === 0) throw new LockUnavailable("The server promised no time.");
      const [spanMs, trouble] = [waitedMs + leftMs, (isPending ? second : first).then(asError)];
      // The margin is for the drift of clocks.
      return { number, value, spanMs, until: sentAt + spanMs * 0.99 - 2, trouble, forget };
    } catch (error) {
      if (refusals.has(error as Error)) call.unrefused--;
      forget();
      throw error;
    }
  }

  #open(id: number): Session {
    const start = setTimeout(() => this.#poll(session), POLL_DELAY_MS).unref();
    const session: Session = { id, requests: new Set(), start };
    this.#sessions.set(id, session);
    return session;
  }

  /** Runs for as long as the session has requests, and its node has the session. */
  async #poll(session: Session): Promise<void> {
    clearTimeout(session.start);
    session.start = undefined;
    let cursor = `${session.id}`;
    for (let [any] = session.requests; any; [any] = session.requests) {
      try {
        const poll = command("POLL", [any.key], this.#name, cursor, `${this.#blockMs}`);
        const [next, outcomes] = (await this.polls.send(poll)) as [unknown, unknown[][]];
        cursor = `${next}`;
        for (const outcome of outcomes) this.#requests.get(Number(outcome[0]))?.tell(outcome);
        if (this.#blockMs === 0 && outcomes.length === 0) await sleep(SHARED_POLL_PAUSE_MS);
      } catch (error) {
        if (!isUnavailable(error) || hasCode(error, "NOSESSION")) {
          // The server has refused the poll, and not these requests.
          refusals.delete(error as Error);
          for (const request of session.requests) request.tell(error as Error);
          break;
        }
        await sleep(LONGEST_PAUSE_MS);
      }
    }
    this.#sessions.delete(session.id);
  }
}
