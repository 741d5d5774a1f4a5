// Makes the Redis library's client for the driver, as a user would.
import { readFileSync } from "node:fs";
import type * as ioredis from "ioredis";
import type { Locks } from "redis-dlock";

type Settings = Record<string, string | undefined>;

interface Connected {
  client: {
    get(key: string): Promise<unknown>;
    set(key: string, value: string): Promise<unknown>;
    incr(key: string): Promise<unknown>;
    decr(key: string): Promise<unknown>;
  };
  locks: Locks;
}

const host = "127.0.0.1";
const ignore = () => {};
const nodes = (ports: string) => ports.split(",").map((port) => ({ host, port: Number(port) }));

export function connect(library: string, settings: Settings): Promise<Connected> {
  if (library === "ioredis") return withIoredis(settings);
  if (library === "redis") return withNodeRedis(settings);
  throw new Error("usage: driver ioredis|redis SETTING…");
}

function lockSettings({ timeout, foreign }: Settings) {
  return { timeoutMs: timeout ? Number(timeout) : undefined, foreignIsBusy: foreign === "busy" };
}

async function withIoredis(settings: Settings): Promise<Connected> {
  // The oldest releases have no export by the name `Redis`.
  const Redis = (await import("ioredis")).default as unknown as typeof ioredis.Redis;
  const { Cluster } = Redis as unknown as typeof ioredis;
  const { connectLock } = await import("redis-dlock/ioredis");
  const { port, sentinels, cluster, user, password, db = 0, cacert } = settings;
  const tls = cacert ? { ca: readFileSync(cacert) } : undefined;
  const options = { username: user, password, db: Number(db), tls };
  const address = sentinels
    ? { sentinels: nodes(sentinels), name: "locks" }
    : { host, port: Number(port) };
  const client = cluster
    ? new Cluster(nodes(cluster), { redisOptions: options })
    : new Redis({ ...options, ...address });
  client.on("error", ignore);
  return { client, locks: await connectLock(client, lockSettings(settings)) };
}

async function withNodeRedis(settings: Settings): Promise<Connected> {
  const { createClient, createCluster, createSentinel } = (await import("redis")).default;
  const { connectLock } = await import("redis-dlock/node-redis");
  const { port, sentinels, cluster, user, password, db = 0, cacert } = settings;
  const socket = cacert ? { tls: true as const, ca: readFileSync(cacert) } : {};
  const options = { username: user, password, database: Number(db), socket };
  const make = () => {
    if (cluster) {
      const rootNodes = nodes(cluster).map((node) => ({ socket: node }));
      return createCluster({ rootNodes, defaults: options });
    }
    if (sentinels) {
      const sentinelRootNodes = nodes(sentinels);
      return createSentinel({ name: "locks", sentinelRootNodes, nodeClientOptions: options });
    }
    return createClient({ ...options, socket: { ...socket, host, port: Number(port) } });
  };
  const client = make();
  client.on("error", ignore);
  // It is not awaited, as it goes on trying for as long as the server is away.
  const connected = client.connect().catch(ignore);
  return {
    client: {
      get: (key) => connected.then(() => client.get(key)),
      set: (key, value) => client.set(key, value),
      incr: (key) => connected.then(() => client.incr(key)),
      decr: (key) => client.decr(key),
    },
    locks: await connectLock(client, lockSettings(settings)),
  };
}
