// The traps of docs/raw-commands.md, sprung with the Node clients. Usage: traps.js FUNCTION PORT
import assert from "node:assert/strict";
import { Cluster, Redis } from "ioredis";
import { createClient } from "redis";
import * as overIoredis from "redis-dlock/ioredis";
import * as overNodeRedis from "redis-dlock/node-redis";

const [name, port] = process.argv.slice(2);
const url = `redis://127.0.0.1:${port}`;
const LONG = 600_000;
const plain = new Redis(url);

/** @param {Cluster} cluster */
async function redirects(cluster) {
  const reports = await Promise.all(cluster.nodes().map((node) => node.info("errorstats")));
  return reports.reduce((sum, text) => sum + Number(/MOVED:count=(\d+)/.exec(text)?.[1] ?? 0), 0);
}

/** @type {Record<string, () => Promise<void>>} */
const traps = {
  async wait_blocks_a_shared_connection() {
    for (const client of [plain, await createClient({ url }).connect()]) {
      /** @type {(command: string, ...args: string[]) => Promise<unknown>} */
      const send = (...line) =>
        client instanceof Redis ? client.call(...line) : client.sendCommand(line);
      await send("DLOCK.ACQUIRE", "k", "holder", `${LONG}`);
      const wait = send("DLOCK.ACQUIRE", "k", "waiter", `${LONG}`, "WAIT", "200");
      const release = send("DLOCK.RELEASE", "k", "holder");
      assert.deepEqual(await Promise.all([wait, release]), [null, 0]);
    }
  },

  async key_prefix_is_ignored() {
    const ioredis = new Redis(url, { keyPrefix: "app:" });
    const nodeRedis = await createClient({ url, keyPrefix: "app:" }).connect();
    await ioredis.call("DLOCK.ACQUIRE", "a", "me", LONG);
    await nodeRedis.sendCommand(["DLOCK.ACQUIRE", "b", "me", `${LONG}`]);
    assert.deepEqual((await plain.keys("*")).sort(), ["a", "b"]);

    const clients = [overIoredis.connectLock(ioredis), overNodeRedis.connectLock(nodeRedis)];
    for (const { lock } of await Promise.all(clients)) {
      assert.deepEqual(await lock("c", () => plain.keys("*c")), ["app:c"]);
    }
  },

  async ioredis_cluster_is_redirected() {
    const cluster = new Cluster([url], { keyPrefix: "app:" });
    await cluster.ping();
    const { lock } = await overIoredis.connectLock(cluster);
    // Each second task needs a poll of its key's node.
    const settings = { waitMs: LONG };
    for (let key = 0; key < 40; key++) {
      const task = () => lock(`${key}`, () => cluster.type(`${key}`), settings);
      assert.deepEqual(await Promise.all([task(), task()]), ["dlock-key", "dlock-key"]);
    }
    assert.equal(await redirects(cluster), 0);

    for (let key = 0; key < 40; key++) await cluster.call("DLOCK.ACQUIRE", key, "me", LONG);
    assert.ok((await redirects(cluster)) > 0);
  },

  async node_redis_wants_strings() {
    const client = await createClient({ url }).connect();
    // @ts-expect-error The types refuse it too.
    await assert.rejects(client.sendCommand(["DLOCK.ACQUIRE", "k", "me", LONG]), TypeError);
  },

  async node_redis_does_not_resend() {
    const client = await createClient({ url }).on("error", () => {}).connect();
    const reply = client.sendCommand(["BLPOP", "list", "0"]);
    const rejected = assert.rejects(reply, /Socket closed unexpectedly/);
    while (!(await plain.info("clients")).includes("blocked_clients:1"));
    await plain.call("CLIENT", "KILL", "TYPE", "normal");
    await rejected;
  },

  async queue_publishes_to_nobody_before_the_subscription() {
    await plain.call("DLOCK.ACQUIRE", "k", "holder", LONG);
    await plain.call("DLOCK.ACQUIRE", "k", "me", LONG, "QUEUE", LONG, "mine");
    await plain.call("DLOCK.RELEASE", "k", "holder");
    const subscriber = new Redis(url);
    const first = new Promise((heard) => subscriber.on("message", (_, text) => heard(text)));
    await subscriber.subscribe("mine");
    assert.equal(await plain.call("DLOCK.RENEW", "k", "me", LONG), LONG);
    await plain.publish("mine", "a later message");
    assert.equal(await first, "a later message");
  },
};

await traps[name]();
console.log("ok");
process.exit();
