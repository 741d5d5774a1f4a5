// The server's rules for holds and queues, in memory, for the stand-in.
import { now, startTimer } from "./time.js";

/** Gives a request an outcome, in the server's words. */
export type Tell = (status: string, value?: number, waitedMs?: number, leftMs?: number) => void;

export interface Request {
  keys: string[];
  owner: string;
  leaseMs: number;
  waitMs: number;
  isShared: boolean;
  limit: number;
  weight: number;
  minHoldMs: number;
  maxHoldMs: number;
  /** The tokens of the holds that the caller is inside. */
  holding: number[];
  tell: Tell;
}

type Waiter = Request & { askedAt: number };
/** A hold that has ended stays for the rest of its minimum time. */
export type Entry = Request & {
  key: string;
  token: number;
  grantedAt: number;
  endsAt: number;
  hasEnded: boolean;
};

const excludes = (hold: Entry, request: Request): boolean =>
  !hold.isShared || !request.isShared || hold.weight + request.weight > request.limit;

export const freeAt = (hold: Entry): number =>
  Math.max(hold.endsAt, hold.grantedAt + hold.minHoldMs);

export class MemoryTable {
  holds: Entry[] = [];
  /** One queue serves all keys. A request waits only behind those that share a key with it. */
  queue: Waiter[] = [];
  /** It stands still during a change. */
  time = 0;
  /** Tokens are as large as a server's, so that a column that is too narrow shows in a test. */
  #token = Date.now() * 1000;
  #timer: NodeJS.Timeout | undefined;

  /** Every use of the table goes through this, which ends what is due and serves the queue. */
  change<T>(action: () => T): T {
    this.time = Math.floor(now());
    this.#settle();
    try {
      return action();
    } finally {
      this.#settle();
    }
  }

  find(keys: string[], owner: string): Entry[] {
    return this.#holdsOn(keys).filter((hold) => hold.owner === owner && !hold.hasEnded);
  }

  acquire(request: Request): void {
    const { keys, owner, leaseMs, tell } = request;
    const own = this.find(keys, owner);
    const waiter = { ...request, askedAt: this.time };
    const place = this.queue.findIndex((other) => other.owner === owner);
    const mayGoFirst = () => this.#ahead(waiter).every((other) => this.#awaits(other, waiter));
    if (own[0]) tell("OK", own[0].token, 0, this.renew(own, leaseMs, tell));
    else if (place >= 0) this.queue[place] = waiter;
    else if (this.#fits(waiter) && mayGoFirst()) this.#grant(waiter);
    else if (request.waitMs > 0 && this.#awaits(waiter, waiter)) {
      tell("DEADLOCK the wait would complete a cycle");
    } else this.queue.push(waiter);
  }

  /** Returns the time left. Word of a loss goes to `tell` from now on. */
  renew(holds: Entry[], leaseMs: number, tell: Tell): number {
    for (const hold of holds) {
      const wanted = Math.max(hold.endsAt, this.time + leaseMs);
      hold.endsAt = Math.min(wanted, hold.grantedAt + hold.maxHoldMs);
      hold.tell = tell;
    }
    return Math.min(...holds.map((hold) => hold.endsAt)) - this.time;
  }

  release(hold: Entry): void {
    hold.hasEnded = true;
    hold.endsAt = this.time;
  }

  abandon(owner: string): void {
    this.queue = this.queue.filter((waiter) => waiter.owner !== owner);
    this.holds = this.holds.filter((hold) => hold.owner !== owner || hold.hasEnded);
  }

  delete(key: string): void {
    for (const hold of this.#holdsOn([key])) hold.tell("NOTHELD the lock was deleted");
    this.holds = this.holds.filter((hold) => hold.key !== key);
  }

  #settle(): void {
    for (const hold of this.holds) hold.hasEnded ||= hold.endsAt <= this.time;
    this.holds = this.holds.filter((hold) => freeAt(hold) > this.time);
    const blocked = new Set<string>();
    this.queue = this.queue.filter((waiter) => {
      if (!waiter.keys.some((key) => blocked.has(key)) && this.#fits(waiter)) this.#grant(waiter);
      else if (waiter.askedAt + waiter.waitMs <= this.time) this.#timeOut(waiter);
      else {
        for (const key of waiter.keys) blocked.add(key);
        return true;
      }
      return false;
    });
    const times = [...this.holds.map(freeAt), ...this.queue.map((it) => it.askedAt + it.waitMs)];
    const next = times.reduce((one, other) => Math.min(one, other), Infinity);
    clearTimeout(this.#timer);
    if (this.queue.length === 0) return;
    this.#timer = startTimer(next - this.time, () => this.change(() => {})).unref();
  }

  #grant(waiter: Waiter): void {
    const [token, grantedAt, endsAt] = [++this.#token, this.time, this.time + waiter.leaseMs];
    for (const key of waiter.keys) {
      this.holds.push({ ...waiter, key, token, grantedAt, endsAt, hasEnded: false });
    }
    waiter.tell("OK", token, grantedAt - waiter.askedAt, waiter.leaseMs);
  }

  #timeOut({ keys, tell }: Waiter): void {
    const [hold] = this.#holdsOn(keys);
    tell(hold ? `TIMEOUT the lock is held by ${hold.owner}` : "TIMEOUT others wait for the lock");
  }

  #holdsOn(keys: string[]): Entry[] {
    return this.holds.filter((hold) => keys.includes(hold.key));
  }

  #fits(request: Request): boolean {
    return request.keys.every((key) => {
      const holds = this.#holdsOn([key]);
      const weight = holds.reduce((sum, hold) => sum + hold.weight, request.weight);
      return weight <= request.limit && !holds.some((hold) => excludes(hold, request));
    });
  }

  #ahead(waiter: Waiter): Waiter[] {
    const place = this.queue.indexOf(waiter);
    const earlier = place < 0 ? this.queue : this.queue.slice(0, place);
    return earlier.filter(({ keys }) => keys.some((key) => waiter.keys.includes(key)));
  }

  /** Whether `first` waits, perhaps through others, for a hold that `caller` is inside. */
  #awaits(first: Waiter, caller: Request): boolean {
    if (caller.holding.length === 0) return false;
    const chain = new Set([first]);
    for (const waiter of chain) {
      for (const other of this.#ahead(waiter)) chain.add(other);
      for (const hold of this.#holdsOn(waiter.keys)) {
        if (hold.hasEnded || !excludes(hold, waiter)) continue;
        if (caller.holding.includes(hold.token)) return true;
        for (const other of this.queue) if (other.holding.includes(hold.token)) chain.add(other);
      }
    }
    return false;
  }
}
