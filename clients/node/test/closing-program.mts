// Calls `close` with a hold, a wait and a failed call behind it, and must then end by itself.
import { text } from "node:stream/consumers";
import * as overIoredis from "redis-dlock/ioredis";
import * as overNodeRedis from "redis-dlock/node-redis";

const LONG = 600_000;
const [library, port, key = ""] = process.argv.slice(2);
const socket = { host: "127.0.0.1", port: Number(port), connectTimeout: LONG };
const settings = { timeoutMs: LONG };
const { default: module } = await import(`${library}`);
const { acquire, close } = await (library === "ioredis"
  ? overIoredis.connectLock(new module({ ...socket, lazyConnect: true }), settings)
  : overNodeRedis.connectLock(module.createClient({ socket }), settings));

await acquire(key, { leaseMs: LONG, waitMs: LONG });
const wait = acquire(key, { waitMs: Infinity }).catch(() => {});
await text(process.stdin);
await acquire(key, { waitMs: 100 }).catch(() => {});
void close();
await wait;
