/** `setTimeout` fires at once for a longer delay, and a lease can be a year. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;
export const LONGEST_PAUSE_MS = 250;

export const now = (): number => performance.now();
export const sleep = (ms: number): Promise<void> => new Promise((wake) => startTimer(ms, wake));

/** It fires early for a delay of over 24 days. */
export function startTimer(ms: number, action: () => void): NodeJS.Timeout {
  return setTimeout(action, Math.min(Math.max(Math.ceil(ms), 1), LONGEST_TIMER_MS));
}

/** Waits until `promise` settles, or for `ms` at most. */
export function settled(promise: Promise<unknown>, ms: number): Promise<unknown> {
  const timeUp = new Promise((resolve) => setTimeout(resolve, ms).unref());
  return Promise.race([promise.catch(() => {}), timeUp]);
}
