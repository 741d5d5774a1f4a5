// 200 tasks add to a counter by read and write. No waiter blocks a connection.
import { randomUUID } from "node:crypto";
import { Redis } from "ioredis";
import { createClient } from "redis";
import * as overIoredis from "redis-dlock/ioredis";
import * as overNodeRedis from "redis-dlock/node-redis";

const TASKS = 200;

/**
 * @param {Redis | import("redis").RedisClientType} client
 * @param {import("redis-dlock").Locks} locks
 */
async function count(client, { lock, close }) {
  const key = `counter:${randomUUID()}`;
  const addOne = async () => client.set(key, Number(await client.get(key)) + 1);
  const task = () => lock(`${key}:lock`, addOne, { waitMs: 60_000 });
  await Promise.all(Array.from({ length: TASKS }, task));
  const total = await client.get(key);
  await client.del(key);
  await close();
  return total;
}

const url = process.argv[2];
if (!url) {
  console.error("usage: counter.js redis://127.0.0.1:6379");
  process.exit(64);
}

/** @type {import("redis").RedisClientType} */
const nodeRedis = createClient({ url });
await nodeRedis.connect();
const nodeRedisTotal = await count(nodeRedis, await overNodeRedis.connectLock(nodeRedis));
console.log(`node-redis: ${TASKS} tasks counted to ${nodeRedisTotal}`);
nodeRedis.destroy();

const ioredis = new Redis(url);
const ioredisTotal = await count(ioredis, await overIoredis.connectLock(ioredis));
console.log(`ioredis: ${TASKS} tasks counted to ${ioredisTotal}`);
ioredis.disconnect();
