// The settings that a user's client can have.
import assert from "node:assert/strict";
import { type TestContext, test } from "node:test";
import { LockBusy, type Locks, LockUnavailable } from "dlock";
import * as overIoredis from "dlock/ioredis";
import * as overNodeRedis from "dlock/node-redis";
import { Redis, type RedisOptions } from "ioredis";
import { createClient, createClientPool, RESP_TYPES } from "redis";
import {
  admin,
  host,
  isHeld,
  LIBRARIES,
  LONG,
  newKey,
  open,
  port,
  startProxy,
  untilWaiters,
} from "./support.mjs";

/** With no timer to fall back on, the second hold needs its message. */
async function handsOver(t: TestContext, locks: Locks, prefix = "", server = admin) {
  t.after(locks.close);
  const [key, other] = [newKey(), newKey()];
  const first = await locks.acquire(key, { waitMs: 0 });
  assert.equal(await server.type(prefix + key), "dlock-key");
  await assert.rejects(locks.acquire(key, { waitMs: 0 }), LockBusy);
  const waiting = locks.acquire([key, other], { waitMs: LONG, recheckMs: LONG });
  await untilWaiters(prefix + key, 1, server);
  assert.equal(await first.renew(LONG), LONG);
  await first.release();
  const second = await waiting;
  assert.ok(Number.isSafeInteger(second.token) && second.token > first.token);
  assert.equal(await server.exists(prefix + key, prefix + other), 2);
  await second.release();
  assert.equal(await server.exists(prefix + key, prefix + other), 0);
}

const IOREDIS: RedisOptions[] = [
  { enableOfflineQueue: false },
  { lazyConnect: true },
  { lazyConnect: true, enableOfflineQueue: false },
  { stringNumbers: true },
  { protocol: 2 },
  { protocol: 2, stringNumbers: true },
  { protocol: 3, replyMapping: "resp3" },
  { enableAutoPipelining: true },
  { keyPrefix: "app:" },
];
for (const options of IOREDIS) {
  test(`ioredis with ${JSON.stringify(options)}`, async (t) => {
    const client = new Redis({ host, port, ...options } as RedisOptions);
    t.after(() => client.disconnect());
    await handsOver(t, await overIoredis.connectLock(client), options.keyPrefix);
  });
}

const NODE_REDIS: Record<string, Parameters<typeof createClient>[0] & object> = {
  RESP2: { RESP: 2 },
  RESP3: { RESP: 3 },
  disableOfflineQueue: { disableOfflineQueue: true },
  "a key prefix": { keyPrefix: "app:" },
  "a key prefix of bytes": { keyPrefix: Buffer.from("app:") },
  "a type mapping": {
    commandOptions: {
      typeMapping: { [RESP_TYPES.NUMBER]: String, [RESP_TYPES.BLOB_STRING]: Buffer },
    },
  },
  "a client-side cache": { RESP: 3, clientSideCache: { ttl: 0 } },
};
for (const [name, options] of Object.entries(NODE_REDIS)) {
  test(`node-redis with ${name}`, async (t) => {
    const client = await createClient({ url: `redis://${host}:${port}`, ...options }).connect();
    t.after(() => client.destroy());
    await handsOver(t, await overNodeRedis.connectLock(client), options.keyPrefix?.toString());
  });
}

test("locks are in the database that the client has selected", async (t) => {
  const ioredis = new Redis({ host, port, db: 1 });
  const nodeRedis = await createClient({ url: `redis://${host}:${port}/1` }).connect();
  t.after(() => [ioredis.disconnect(), nodeRedis.destroy()]);
  await ioredis.select(2);
  await nodeRedis.select(2);
  await handsOver(t, await overIoredis.connectLock(ioredis), "", ioredis);
  await handsOver(t, await overNodeRedis.connectLock(nodeRedis), "", ioredis);
});

test("the user's client keeps its connection and its settings", async (t) => {
  const ioredis = new Redis({ host, port });
  const nodeRedis = await createClient({ url: `redis://${host}:${port}` }).connect();
  t.after(() => [ioredis.disconnect(), nodeRedis.destroy()]);
  const state = async () => [
    await ioredis.client("ID"),
    await nodeRedis.clientId(),
    JSON.stringify([ioredis.options, nodeRedis.options]),
    [ioredis, nodeRedis].map((client) => client.listenerCount("error")),
  ];
  const before = await state();
  for (const locks of [overIoredis.connectLock(ioredis), overNodeRedis.connectLock(nodeRedis)]) {
    await handsOver(t, await locks);
    await (await locks).close();
  }
  assert.deepEqual(await state(), before);
});

test("a client of the wrong kind is refused", async () => {
  const ioredis = new Redis({ host, port, lazyConnect: true });
  const socket = { host, port };
  for (const wrong of [createClient({ socket }), ioredis.pipeline(), undefined]) {
    await assert.rejects(overIoredis.connectLock(wrong as never), /client must be/);
  }
  for (const wrong of [ioredis, createClientPool({ socket }), undefined]) {
    await assert.rejects(overNodeRedis.connectLock(wrong as never), /client must come/);
  }
});

for (const library of LIBRARIES) {
  test(`${library}: an acquire that failed offline takes no lock later`, async (t) => {
    const proxy = await startProxy(t);
    const { lock, acquire } = await open(t, library, { port: proxy.port });
    const key = newKey();
    proxy.set("cut");
    await assert.rejects(acquire(key, { waitMs: 50, leaseMs: LONG }), LockUnavailable);
    proxy.set("open");
    // An offline queue would have been emptied ahead of this command.
    await lock(newKey(), () => {}, { waitMs: LONG });
    assert.equal(await isHeld(key), false);
  });
}
