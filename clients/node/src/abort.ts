const actions = new WeakMap<AbortSignal, Set<() => void>>();

/**
 * Calls `action` when `signal` aborts, and returns a function that undoes this. A signal gets one
 * listener however many waits share it, because Node warns of a leak at the eleventh.
 */
export function onAbort(signal: AbortSignal | undefined, action: () => void): () => void {
  if (!signal) return () => {};
  const set = actions.get(signal) ?? new Set();
  if (set.size === 0) signal.addEventListener("abort", dispatch);
  actions.set(signal, set.add(action));
  return () => {
    set.delete(action);
    if (set.size === 0) signal.removeEventListener("abort", dispatch);
  };
}

function dispatch(this: AbortSignal): void {
  for (const action of actions.get(this) ?? []) action();
}
