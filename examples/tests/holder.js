// Takes one lock through a helper, a step for each line of input. Driven by the Rust tests.
import { createInterface } from "node:readline";
import { LockBusy } from "../node/dlock.js";

const [kind, port, settings] = process.argv.slice(2);
const url = `redis://127.0.0.1:${port}`;

async function connect() {
  if (kind === "node-redis") {
    const { createClient } = await import("redis");
    const { connectLock } = await import("../node/dlock-node-redis.js");
    return connectLock(await createClient({ url }).on("error", () => {}).connect());
  }
  const { Redis } = await import("ioredis");
  const { connectLock } = await import("../node/dlock-ioredis.js");
  const client = new Redis(url).on("error", () => {});
  await client.ping();
  return connectLock(client);
}

const lines = createInterface(process.stdin).on("close", () => process.exit());
const orders = lines[Symbol.asyncIterator]();
const input = async () => (await orders.next()).value;

/** @param {import("../node/dlock.js").Hold} hold */
async function work(hold) {
  console.log(`held ${hold.token} ${hold.owner}`);
  for (let order; (order = await input()) !== "release"; ) {
    if (order === "fail") throw new Error("the work failed");
    console.log(`left ${await hold.renew(Number(order))}`);
  }
  return "released";
}

const { lock } = await connect();
console.log("ready");
await input();
const outcome = lock("the key", work, JSON.parse(settings));
console.log(await outcome.catch((error) => (error instanceof LockBusy ? "busy" : error.message)));
