import type { Claim } from "./claim.js";
import { LockUnavailable } from "./errors.js";
import type { Inbox } from "./inbox.js";
import type { Command, Sender } from "./sender.js";
import { now, Sleeper } from "./time.js";

const FIRST_PAUSE_MS = 100;
const LONGEST_PAUSE_MS = 4000;
const PATIENCE_MS = 60_000;

/** Removes what an owner may have left on the server, in the background. */
export class Cleaner {
  readonly #sender: Sender;
  readonly #inbox: Inbox;
  readonly #sleepers = new Set<Sleeper>();
  readonly #rounds = new Set<Promise<unknown>>();
  #closed = false;

  constructor(sender: Sender, inbox: Inbox) {
    this.#sender = sender;
    this.#inbox = inbox;
  }

  /**
   * Ends the owner's place and its hold, or only the hold that has `token`. It resolves after the
   * first round, and goes on while the server is away or an acquire could still arrive there.
   */
  clean(claim: Claim, token?: number): Promise<void> {
    return new Promise((afterRound) => void this.#repeat(claim, token, afterRound));
  }

  /** Resolves when the rounds that are under way have ended. */
  idle(): Promise<unknown> {
    return Promise.all(this.#rounds);
  }

  close(): void {
    this.#closed = true;
    for (const sleeper of this.#sleepers) sleeper.wake();
  }

  async #repeat(claim: Claim, token: number | undefined, afterRound: () => void): Promise<void> {
    const deadline = now() + PATIENCE_MS;
    const sleeper = new Sleeper();
    this.#sleepers.add(sleeper);
    claim.onAnswer = sleeper.wake;
    this.#inbox.listeners.set(claim.owner, (granted) => granted && sleeper.wake());
    for (let pauseMs = FIRST_PAUSE_MS; ; pauseMs = Math.min(pauseMs * 2, LONGEST_PAUSE_MS)) {
      // Read before the round: an acquire that is answered during it may have run after it.
      const isLast = claim.unanswered === 0;
      const round = this.#round(claim, token);
      this.#rounds.add(round);
      const arrived = await round;
      this.#rounds.delete(round);
      afterRound();
      if ((arrived && isLast) || this.#closed || now() >= deadline) break;
      await sleeper.sleepUntil(now() + pauseMs);
    }
    this.#inbox.listeners.delete(claim.owner);
    this.#sleepers.delete(sleeper);
  }

  async #round(claim: Claim, token: number | undefined): Promise<boolean> {
    if (token === undefined && !(await this.#deliver(claim.cancel()))) return false;
    return this.#deliver(claim.release(token));
  }

  /** A refusal counts as delivered. It is usually `NOTHELD`, and a repeat would change none. */
  #deliver(command: Command): Promise<boolean> {
    return this.#sender.send(command).then(
      () => true,
      (error) => !(error instanceof LockUnavailable),
    );
  }
}
