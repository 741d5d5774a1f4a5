import { type Cluster, Command, type Redis, type RedisOptions } from "ioredis";
import { type Connection, type ConnectionEvents, rotated, type Word } from "./library.js";
import { createLocks } from "./locks.js";
import { clientTerms } from "./settings.js";
import type { ClientSettings, Locks } from "./types.js";

export * from "./index.js";

/** `disconnect` does not end a question to a Sentinel, so only this frees its socket. */
const SENTINEL_TIMEOUT_MS = 1000;

/** The package has its own time limits and resends. */
const NODE_OPTIONS = {
  lazyConnect: true,
  enableReadyCheck: false,
  reconnectOnError: null,
  commandTimeout: undefined,
  socketTimeout: undefined,
  disconnectTimeout: 0,
  enableAutoPipelining: false,
} satisfies RedisOptions;

/**
 * Opens two connections with the settings of `client`, one for commands and one for messages.
 * `client` itself is not used or changed. A server that is away does not make this reject.
 */
export async function connectLock(
  client: Redis | Cluster,
  settings: ClientSettings = {},
): Promise<Locks> {
  const terms = clientTerms(settings);
  if (typeof client?.isCluster !== "boolean" || typeof client.duplicate !== "function") {
    throw new TypeError("client must be a Redis or a Cluster of ioredis.");
  }
  const open = client.isCluster ? clusterOpener(client as Cluster) : serverOpener(client as Redis);
  return createLocks({ keyPrefix: client.options.keyPrefix, open, isReply }, terms);
}

function isReply(error: unknown): error is Error {
  return error instanceof Error && error.name === "ReplyError";
}

function serverOpener(client: Redis) {
  const { sentinels, sentinelCommandTimeout = SENTINEL_TIMEOUT_MS } = client.options;
  // `select` may have changed it since the client was made.
  const db = client.condition?.select ?? client.options.db;
  let turn = 0;
  return (events: ConnectionEvents): Connection => {
    const copy = client.duplicate({
      ...NODE_OPTIONS,
      db,
      retryStrategy: null,
      ...(sentinels && {
        sentinels: rotated(sentinels, turn++),
        role: "master",
        sentinelRetryStrategy: () => null,
        sentinelCommandTimeout,
        // After a failover, an old primary that still runs would go on granting.
        failoverDetector: true,
      }),
    });
    // Every error is final. After a failed SELECT, ioredis would carry on in database 0.
    copy.on("error", events.broken);
    return connection(copy, events);
  };
}

function clusterOpener(client: Cluster) {
  return (events: ConnectionEvents): Connection => {
    const copy = client.duplicate([], {
      lazyConnect: true,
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
      events.broken(error.lastNodeError ?? error),
    );
    copy.on("-node", events.impaired);
    return connection(copy, events);
  };
}

function connection(copy: Redis | Cluster, events: ConnectionEvents): Connection {
  copy.on("end", () => events.broken(new Error("Connection is closed.")));
  return {
    connect: () => copy.connect(),
    send: async (key, name, words) => copy.sendCommand(new KeyedCommand(key, name, words)),
    subscribe(channel, onMessage) {
      copy.on("message", (_channel: string, message: string) => onMessage(message));
      return copy.subscribe(channel);
    },
    destroy: () => copy.disconnect(),
  };
}

/** ioredis does not know where a module's command has its key, and would pick any node. */
class KeyedCommand extends Command {
  readonly #key: Word;

  constructor(key: Word, name: string, words: Word[]) {
    super(name, words);
    this.#key = key;
  }

  override getKeys(): Word[] {
    return [this.#key];
  }
}
