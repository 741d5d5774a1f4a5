import type { Cleaner } from "./cleaner.js";
import type { Inbox } from "./inbox.js";
import type { Sender } from "./sender.js";

/** What the waits and holds of one client share. */
export interface Context {
  sender: Sender;
  inbox: Inbox;
  cleaner: Cleaner;
  foreignIsBusy: boolean;
  /** Aborts when the client is closed. */
  closing: AbortSignal;
  /** Lets `close` wait for a call that is under way. */
  track<T>(call: Promise<T>): Promise<T>;
}
