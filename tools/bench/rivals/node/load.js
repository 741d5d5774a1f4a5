// The benchmark's load in Node. tools/bench/src/load/fleet.rs describes its input and output.

import { openSync, readSync, writeSync } from "node:fs";
import { createInterface } from "node:readline";
import { setImmediate, setTimeout } from "node:timers/promises";
import { Redis } from "ioredis";
import Redlock from "redlock";
import { connectLock } from "../../../../clients/node/dist/ioredis.js";

/** @typedef {(key: string) => Promise<{ release(): Promise<unknown> }>} Acquire */

const [library, guardFile] = process.argv.slice(2);
const guard = openSync(guardFile, "r+");

/** @type {(port: number) => Promise<Acquire>} */
async function connect(port) {
  const client = new Redis(port, "127.0.0.1");
  if (library === "dlock") return (await connectLock(client)).acquire;
  // By default it gives up after 10 tries.
  const redlock = new Redlock([client], { retryCount: -1 });
  return (key) => redlock.acquire([key], 30_000);
}

/** It loses a count if there are two holders. */
async function count() {
  const counter = new BigUint64Array(1);
  readSync(guard, counter, 0, 8, 0);
  await setImmediate();
  counter[0]++;
  writeSync(guard, counter, 0, 8, 0);
}

/** @type {Map<string, Acquire>} */
const clients = new Map();
for await (const line of createInterface({ input: process.stdin })) {
  const [port, , keys, workers, start, millis] = line.split(" ");
  const acquire = clients.get(port) ?? (await connect(Number(port)));
  clients.set(port, acquire);
  const end = Number(start) + Number(millis) - performance.timeOrigin;
  let [inTime, all, longestWait] = [0, 0, 0];

  /** @type {(_: unknown, worker: number) => Promise<void>} */
  const repeat = async (_, worker) => {
    const key = `${library}:node:${keys === "hot" ? keys : `${process.pid}:${worker}`}`;
    do {
      const asked = performance.now();
      const hold = await acquire(key);
      const granted = performance.now();
      if (keys === "hot") await count();
      await hold.release();
      all++;
      if (granted < end) inTime++;
      longestWait = Math.max(longestWait, granted - asked);
    } while (performance.now() < end);
  };
  await setTimeout(Math.max(0, Number(start) - Date.now()));
  await Promise.all(Array.from({ length: Number(workers) }, repeat));
  console.log(inTime, all, Math.round(longestWait * 1e6));
}
process.exit();
