// The driver for the shared scenarios. Its protocol is in tests/clients/scenarios/README.md.
import { once } from "node:events";
import { createInterface } from "node:readline";
import * as dlock from "redis-dlock";
import { connect } from "./driver-clients.mjs";

type Fields = Record<string, string | undefined>;

const CANCELLED = new Error("cancelled");
const KINDS: [new () => Error, string][] = [
  [dlock.LockGrace, "grace"],
  [dlock.LockBusy, "busy"],
  [dlock.LockDeadlock, "deadlock"],
  [dlock.LockLost, "lost"],
  [dlock.LockUnavailable, "unavailable"],
  [dlock.LockNoModule, "nomodule"],
  [dlock.LockDenied, "denied"],
  [dlock.LockRefused, "refused"],
  [TypeError, "invalid"],
  [RangeError, "invalid"],
];

const parse = (words: string[]): Fields =>
  Object.fromEntries(words.map((word) => word.split(/=(.*)/s, 2)));
const number = (text: string | undefined) => (text === undefined ? undefined : Number(text));
const keysOf = (fields: Fields) => (fields.keys ? fields.keys.split(",") : []);

const [library = "", ...words] = process.argv.slice(2);
const { client, locks } = await connect(library, parse(words));
const holds = new Map<string, dlock.Hold[]>();
const waits = new Map<string, AbortController>();
const releasing = new Set<string>();

function holdOf(id: string): dlock.Hold {
  const hold = holds.get(id)?.[0];
  if (!hold) throw new TypeError(`${id} holds nothing`);
  return hold;
}

function keep(id: string, hold: dlock.Hold): string {
  const list = holds.get(id) ?? [];
  list.push(hold);
  holds.set(id, list);
  hold.signal.addEventListener("abort", () => releasing.has(id) || console.log(`${id} lost`));
  return `held ${hold.token} ${hold.owner}`;
}

async function cancel(id: string): Promise<undefined> {
  waits.get(id)?.abort(CANCELLED);
}

const verbs: Record<string, (id: string, fields: Fields) => Promise<string | undefined>> = {
  async acquire(id, fields) {
    const wait = new AbortController();
    waits.set(id, wait);
    const acquired = locks.acquire(keysOf(fields), {
      waitMs: fields.wait === "forever" ? Infinity : number(fields.wait),
      leaseMs: number(fields.lease),
      shared: fields.shared === "1" || undefined,
      limit: number(fields.limit),
      weight: number(fields.weight),
      minHoldMs: number(fields.minhold),
      maxHoldMs: number(fields.maxhold),
      label: fields.label,
      inside: fields.inside === undefined ? undefined : holdOf(fields.inside),
      signal: wait.signal,
    });
    return keep(id, await acquired.finally(() => waits.delete(id)));
  },

  async resume(id, fields) {
    const { owner = "", token, lease } = fields;
    const settings = { leaseMs: number(lease) };
    return keep(id, await locks.resume(keysOf(fields), owner, Number(token), settings));
  },

  cancel,
  resign: cancel,

  async release(id) {
    releasing.add(id);
    try {
      await Promise.all((holds.get(id) ?? []).map((hold) => hold.release()));
      return "released";
    } finally {
      releasing.delete(id);
      holds.delete(id);
    }
  },

  async detach(id) {
    holdOf(id).detach();
    return "detached";
  },

  async downgrade(id) {
    await holdOf(id).downgrade();
    return "downgraded";
  },

  async left(id) {
    const ms = holdOf(id).timeLeftMs();
    holdOf(id).signal.throwIfAborted();
    return `left ${ms}`;
  },

  async inspect(_id, { keys = "" }) {
    const { holders, waiters } = await locks.inspect(keys);
    return [
      "status",
      ...holders.map((it) => `${it.revoked ? "revoked" : "holder"},${it.token},${it.label}`),
      ...waiters.map((it) => `waiter,${it.label}`),
    ].join(" ");
  },

  async campaign(id, { keys = "", value = "", lease }) {
    const resignation = new AbortController();
    waits.set(id, resignation);
    const lead = async ({ token, signal }: dlock.Term) => {
      console.log(`${id} leading ${token} ${await client.incr(`${keys}:leaders`)}`);
      if (!signal.aborted) await once(signal, "abort");
      await client.decr(`${keys}:leaders`);
      console.log(`${id} stopped`);
    };
    await locks.campaign(keys, value, lead, { leaseMs: number(lease), signal: resignation.signal });
    return "resigned";
  },

  async leader(_id, { keys = "" }) {
    const leader = await locks.leader(keys);
    return leader ? `leader ${leader.token} ${leader.value}` : "nobody";
  },

  async many(id, { prefix, count, lease }) {
    for (let index = 0; index < Number(count); index++) {
      keep(id, await locks.acquire(`${prefix}${index}`, { leaseMs: number(lease) }));
    }
    return "held";
  },

  async count(_id, fields) {
    const { counter = "", workers, rounds } = fields;
    const addOne = async () => client.set(counter, `${Number(await client.get(counter)) + 1}`);
    const worker = async () => {
      for (let round = 0; round < Number(rounds); round++) {
        await locks.lock(keysOf(fields), addOne, { waitMs: Infinity });
      }
    };
    await Promise.all(Array.from({ length: Number(workers) }, worker));
    return "counted";
  },
};

async function serve(line: string): Promise<void> {
  const [id = "", verb = "", ...rest] = line.split(" ");
  try {
    const handle = verbs[verb];
    if (!handle) throw new TypeError(`unknown verb ${verb}`);
    const answer = await handle(id, parse(rest));
    if (answer) console.log(`${id} ${answer}`);
  } catch (error) {
    const kind =
      error === CANCELLED ? "cancelled" : KINDS.find(([Kind]) => error instanceof Kind)?.[1];
    if (!kind) throw error;
    console.log(`${id} error ${kind} ${(error as Error).message}`);
  }
}

console.log("ready");
for await (const line of createInterface(process.stdin)) void serve(line);
process.exit();
