// Releases lost holds when the event loop is empty, since their code can no longer be running.
import { startTimer } from "./time.js";

const releases = new Set<() => Promise<void>>();
const releaseAll = () => Promise.allSettled([...releases].map((release) => release()));

/** After `withinMs` the server has freed the lock by itself. Returns a function that undoes this. */
export function releaseAtExit(release: () => Promise<void>, withinMs: number): () => void {
  const undo = () => {
    clearTimeout(timer);
    if (releases.delete(release) && releases.size === 0) process.off("beforeExit", releaseAll);
  };
  const timer = startTimer(withinMs, undo).unref();
  if (releases.add(release).size === 1) process.on("beforeExit", releaseAll);
  return undo;
}
