// Calls `close` with a hold, a wait and a failed call behind it, and must then end by itself.
import { text } from "node:stream/consumers";
import * as overIoredis from "dlock/ioredis";
import * as overNodeRedis from "dlock/node-redis";
import { Redis } from "ioredis";
import { createClient } from "redis";

const LONG = 600_000;
const [library, port, key = ""] = process.argv.slice(2);
const socket = { host: "127.0.0.1", port: Number(port), connectTimeout: LONG };
const { acquire, close } = await (library === "ioredis"
  ? overIoredis.connectLock(new Redis({ ...socket, lazyConnect: true }), { timeoutMs: LONG })
  : overNodeRedis.connectLock(createClient({ socket }), { timeoutMs: LONG }));

await acquire(key, { leaseMs: LONG });
const wait = acquire(key, { waitMs: Infinity, recheckMs: LONG }).catch(() => {});
await text(process.stdin);
await acquire(key, { waitMs: 100 }).catch(() => {});
void close();
await wait;
