// The settings that a user's client can have.
import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import type { RedisOptions } from "ioredis";
import { LockRefused } from "redis-dlock";
import * as overIoredis from "redis-dlock/ioredis";
import * as overNodeRedis from "redis-dlock/node-redis";
import { destroy, needs, nodeRedis, Redis } from "./libraries.mjs";
import { admin, handsOver, host, newKey, port } from "./support.mjs";

const { createClient, createClientPool, RESP_TYPES } = nodeRedis;
const url = `redis://${host}:${port}`;

const IOREDIS: RedisOptions[] = [
  { enableOfflineQueue: false },
  { lazyConnect: true },
  { lazyConnect: true, enableOfflineQueue: false },
  { stringNumbers: true },
  { protocol: 2 },
  { protocol: 2, stringNumbers: true },
  { protocol: 3, replyMapping: "resp3" },
  { enableAutoPipelining: true },
  { commandTimeout: 1 },
  { keyPrefix: "app:", db: 3 },
];
for (const options of IOREDIS) {
  test(`ioredis with ${JSON.stringify(options)}`, async (t) => {
    const client = new Redis({ host, port, ...options } as RedisOptions).on("error", () => {});
    const reader = new Redis({ host, port, keyPrefix: options.keyPrefix, db: options.db });
    t.after(() => [client.disconnect(), reader.disconnect()]);
    await handsOver(await overIoredis.connectLock(client), reader);
  });
}

const NODE_REDIS: Record<string, Parameters<typeof createClient>[0] & object> = {
  RESP2: { RESP: 2 },
  RESP3: { RESP: 3 },
  disableOfflineQueue: { disableOfflineQueue: true },
  "a key prefix and a database": { keyPrefix: "app:", database: 3 },
  "a key prefix of bytes": { keyPrefix: Buffer.from("app:") },
  "a type mapping": {
    commandOptions: {
      typeMapping: { [RESP_TYPES?.NUMBER]: String, [RESP_TYPES?.BLOB_STRING]: Buffer },
    },
  },
  "a client-side cache": { RESP: 3, clientSideCache: { ttl: 0 } },
};
for (const [name, options] of Object.entries(NODE_REDIS)) {
  test(`node-redis with ${name}`, async (t) => {
    const client = createClient({ url, ...options });
    await client.connect();
    t.after(() => destroy(client));
    // A cache hears of a change a moment too late for this test.
    const reader = options.clientSideCache ? admin : client;
    await handsOver(await overNodeRedis.connectLock(client), reader);
  });
}

test(
  "a pool of node-redis, with a prefix, a database and one member",
  needs("createClientPool"),
  async (t) => {
    const pool = createClientPool({ url: `${url}/3`, keyPrefix: "app:" }, { maximum: 1 });
    const locks = await overNodeRedis.connectLock(pool);
    await pool.connect();
    t.after(() => pool.destroy());
    await handsOver(locks, pool);
  },
);

test("locks are in the database that the client has selected", async (t) => {
  const ioredis = new Redis({ host, port, db: 1 });
  const client = createClient({ url: `${url}/1` });
  await client.connect();
  t.after(() => [ioredis.disconnect(), destroy(client)]);
  await ioredis.select(2);
  await client.select(2);
  await handsOver(await overIoredis.connectLock(ioredis), ioredis);
  await handsOver(await overNodeRedis.connectLock(client), client);
});

test("locks are in the selected database of an ioredis client that is reconnecting", async (t) => {
  const client = new Redis({ host, port });
  t.after(() => client.disconnect());
  await once(client, "ready");
  await client.select(2);
  client.disconnect(true);
  await once(client, "connecting");
  await handsOver(await overIoredis.connectLock(client), client);
});

test("an ioredis client that selects another database later is refused", async (t) => {
  const client = new Redis({ host, port, lazyConnect: true });
  const { acquire, close } = await overIoredis.connectLock(client);
  t.after(() => [client.disconnect(), close()]);
  const selecting = client.select(2);
  await assert.rejects(acquire(newKey()), LockRefused, "while the client connects");
  await selecting;
  await assert.rejects(acquire(newKey()), LockRefused);
});

test("a database that does not exist is refused, and database 0 is not used", async (t) => {
  const ioredis = new Redis({ host, port, db: 9999, lazyConnect: true });
  const client = createClient({ url: `${url}/9999` });
  for (const locks of [overIoredis.connectLock(ioredis), overNodeRedis.connectLock(client)]) {
    const { acquire, close } = await locks;
    t.after(close);
    const key = newKey();
    await assert.rejects(acquire(key), LockRefused);
    assert.equal(await admin.exists(key), 0);
  }
});

test("the user's client keeps its connection and its settings", async (t) => {
  const [ioredis, client] = [new Redis({ host, port }), createClient({ url })];
  await client.connect();
  t.after(() => [ioredis.disconnect(), destroy(client)]);
  const state = async () => [
    await ioredis.client("ID"),
    await client.clientId(),
    JSON.stringify([ioredis.options, client.options]),
    [ioredis, client].map((each) => each.listenerCount("error")),
  ];
  const before = await state();
  await handsOver(await overIoredis.connectLock(ioredis), admin);
  await handsOver(await overNodeRedis.connectLock(client), admin);
  assert.deepEqual(await state(), before);
});

test("a client of the wrong kind is refused", async () => {
  const ioredis = new Redis({ host, port, lazyConnect: true });
  for (const wrong of [createClient({ url }), ioredis.pipeline(), undefined]) {
    await assert.rejects(overIoredis.connectLock(wrong as never), /client must be/);
  }
  for (const wrong of [ioredis, createClient({ url }).multi(), undefined]) {
    await assert.rejects(overNodeRedis.connectLock(wrong as never), /client must be/);
  }
});
