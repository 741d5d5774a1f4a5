import { isUnavailable, noAnswer } from "./failures.js";
import { LONGEST_PAUSE_MS, now, sleep, startTimer } from "./time.js";

/** A timer this late was held up by the event loop, which has read no replies either. */
const HELD_UP_MS = 50;
const CATCH_UP_MS = 500;

/** One call's attempts. It ends at its time limit or when cancelled, whatever a library does. */
export class Call {
  /** How many of its requests the server may have run, or may still run. */
  unrefused = 0;
  #end: { reason: unknown } | undefined;
  #interrupt: ((reason: unknown) => void) | undefined;

  cancel(reason: unknown): void {
    this.#end ??= { reason };
    this.#interrupt?.(this.#end.reason);
  }

  /** Waits for one step of an attempt. */
  race<T>(step: Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      this.#interrupt = reject;
      step.then(resolve, reject);
      if (this.#end) reject(this.#end.reason);
    });
  }

  /** Repeats an attempt for as long as its failure may pass. */
  async run<T>(limitMs: number, attempt: () => Promise<T>, mayPass = isUnavailable): Promise<T> {
    let failure: unknown;
    let deadline = now() + limitMs;
    let wasHeldUp = false;
    const onTimer = () => {
      if (!wasHeldUp && now() > deadline + HELD_UP_MS) {
        wasHeldUp = true;
        deadline = now() + CATCH_UP_MS;
      }
      if (now() < deadline) timer = startTimer(deadline - now(), onTimer);
      else this.cancel(isUnavailable(failure) ? failure : noAnswer());
    };
    let timer = startTimer(limitMs, onTimer);
    try {
      for (let pauseMs = 5; ; pauseMs = Math.min(2 * pauseMs, LONGEST_PAUSE_MS)) {
        try {
          return await attempt();
        } catch (error) {
          if (this.#end || !mayPass(error)) throw error;
          failure = error;
        }
        await this.race(sleep(pauseMs));
      }
    } finally {
      clearTimeout(timer);
    }
  }
}
