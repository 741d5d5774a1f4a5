// It imports only types, so it serves iovalkey too, and any copy of ioredis that a project has.
import type { Cluster, Redis, RedisOptions } from "ioredis";
import type { Connection, Library, Word } from "./library.js";
import { createLocks } from "./locks.js";
import type { ClientSettings, Locks } from "./types.js";

export * from "./index.js";

/** A `Redis` or a `Cluster` of ioredis or iovalkey. */
interface Client {
  readonly isCluster: boolean;
  duplicate(): unknown;
}

/** `disconnect` does not end a question to a Sentinel, so only this frees its socket. */
const SENTINEL_TIMEOUT_MS = 5000;

/** The server can work on so much while the rest is being written. */
const BATCH_BYTES = 4096;

/** The package has its own time limits and resends, and adds the prefix itself. */
const NODE_OPTIONS = {
  lazyConnect: true,
  keyPrefix: "",
  enableReadyCheck: false,
  reconnectOnError: null,
  commandTimeout: undefined,
  socketTimeout: undefined,
  disconnectTimeout: 0,
  enableAutoPipelining: false,
} satisfies RedisOptions;

/**
 * Opens two connections with the settings of `client`, one for commands and one for polls.
 * `client` itself is not used or changed. A server that is away does not make this reject.
 */
export async function connectLock(client: Client, settings: ClientSettings = {}): Promise<Locks> {
  if (typeof client?.isCluster !== "boolean" || typeof client.duplicate !== "function") {
    throw new TypeError("client must be a Redis or a Cluster of ioredis or iovalkey.");
  }
  return createLocks(
    client.isCluster ? cluster(client as Cluster) : server(client as Redis),
    settings,
  );
}

/** While a client reconnects, most releases keep its database only in `prevCondition`. */
function database(client: Redis & { prevCondition?: Redis["condition"] }): number {
  return Number((client.prevCondition ?? client.condition)?.select ?? client.options.db ?? 0);
}

function server(client: Redis): Library {
  const { keyPrefix, sentinels, sentinelCommandTimeout = SENTINEL_TIMEOUT_MS } = client.options;
  const db = database(client);
  let turn = 0;
  const open: Library["open"] = (onBroken) => {
    // Each copy starts with another Sentinel, so that a silent one cannot stop them all.
    const first = turn++ % (sentinels?.length ?? 1);
    const copy = client.duplicate({
      ...NODE_OPTIONS,
      db,
      retryStrategy: null,
      ...(sentinels && {
        sentinels: [...sentinels.slice(first), ...sentinels.slice(0, first)],
        role: "master",
        sentinelRetryStrategy: () => null,
        sentinelCommandTimeout,
        // After a failover, an old primary that still runs would go on granting.
        failoverDetector: true,
      }),
    });
    copy.on("error", onBroken);
    // Some releases do not await their own SELECT, and carry on in database 0 if it fails.
    const connect = () => copy.connect().then(() => (db === 0 ? "OK" : copy.select(db)));
    return { ...connection(copy, onBroken), connect };
  };
  return { keyPrefix, open, hasMoved: () => database(client) !== db };
}

function cluster(client: Cluster): Library {
  const open: Library["open"] = (onBroken) => {
    const copy = client.duplicate([], {
      lazyConnect: true,
      keyPrefix: "",
      enableReadyCheck: false,
      // Without it, ioredis refuses a command for a node that it is just connecting to.
      enableOfflineQueue: true,
      enableAutoPipelining: false,
      shardedSubscribers: false,
      clusterRetryStrategy: null,
      clusterNodeRetryStrategy: null,
      retryDelayOnFailover: 0,
      retryDelayOnClusterDown: 0,
      redisOptions: { ...client.options.redisOptions, ...NODE_OPTIONS },
    });
    copy.on("error", (error: Error & { lastNodeError?: Error }) =>
      onBroken(error.lastNodeError ?? error),
    );
    routeByKey(copy);
    return connection(copy, onBroken);
  };
  return { keyPrefix: client.options.keyPrefix, open };
}

/** ioredis does not know where a module's command has its key, and would pick any node. */
function routeByKey(copy: Cluster): void {
  const sendCommand = copy.sendCommand.bind(copy);
  copy.sendCommand = (command, ...rest) => {
    const key = command.args[command.name.startsWith("DLOCK.M") ? 1 : 0] as Word;
    if (command.name.startsWith("DLOCK.")) command.getKeys = () => [key];
    return sendCommand(command, ...rest);
  };
}

function connection(copy: Redis | Cluster, onBroken: (cause: unknown) => void): Connection {
  copy.on("end", () => onBroken(new Error("Connection is closed.")));
  return {
    connect: async () => copy.connect(),
    send: async ({ name, words }) => {
      const reply = copy.call(name, words);
      if ("stream" in copy) gatherWrites(copy.stream);
      return reply;
    },
    destroy: () => copy.disconnect(),
  };
}

/** ioredis makes a system call for each command. The rest of this tick's can share one. */
function gatherWrites(stream: Redis["stream"] | undefined): void {
  if (stream?.writableCorked === 0) {
    stream.cork();
    process.nextTick(() => stream.uncork());
  } else if (stream && stream.writableLength >= BATCH_BYTES) {
    stream.uncork();
    stream.cork();
  }
}
