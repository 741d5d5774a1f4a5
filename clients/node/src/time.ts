/** `setTimeout` fires at once for a longer delay, and a lease can be a year. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export const now = () => performance.now();

/** Calls `action` at the moment `at`, and never before. Returns a function that cancels it. */
export function alarm(at: number, action: () => void): () => void {
  const arm = () =>
    setTimeout(check, Math.min(Math.max(Math.ceil(at - now()), 1), LONGEST_TIMER_MS));
  const check = () => {
    if (now() >= at) action();
    else timer = arm();
  };
  let timer = arm();
  return () => clearTimeout(timer);
}

/** A sleep for one task that others can cut short. A `wake` before the sleep is not missed. */
export class Sleeper {
  #woken = false;
  #resume: (() => void) | undefined;

  readonly wake = (): void => {
    this.#woken = true;
    this.#resume?.();
  };

  async sleepUntil(at: number): Promise<void> {
    if (!this.#woken) {
      let cancel = () => {};
      await new Promise<void>((resume) => {
        this.#resume = resume;
        // After a busy stretch, timers run before the replies that came meanwhile are read.
        cancel = alarm(at, () => setImmediate(resume));
      });
      cancel();
    }
    this.#woken = false;
  }
}

/** Waits until `promise` settles, but not past `at`. */
export function settled(promise: Promise<unknown>, at: number): Promise<void> {
  const sleeper = new Sleeper();
  promise.then(sleeper.wake, sleeper.wake);
  return sleeper.sleepUntil(at);
}
