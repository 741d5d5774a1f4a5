// It imports only types, so it serves any release of node-redis that a project has.
import { setMaxListeners } from "node:events";
import type * as redis from "redis";
import { fromLibrary, refusals } from "./failures.js";
import type { Library, Word } from "./library.js";
import { createLocks } from "./locks.js";
import type { ClientSettings, Locks } from "./types.js";

export * from "./index.js";

/** What `createClient`, `createClientPool`, `createSentinel` or `createCluster` returns. */
type Client = { readonly isOpen: boolean; connect(): unknown };
type Server = redis.RedisClientType;
type Adapter = Omit<Library, "keyPrefix">;

/** No type mapping, cache or time limit of the user's applies to the lock commands. */
const PLAIN = { commandOptions: { timeout: undefined }, clientSideCache: undefined };

/**
 * Opens two connections with the settings of `client`, one for commands and one for polls.
 * `client` itself is not changed. A server that is away does not make this reject.
 */
export async function connectLock(client: Client, settings: ClientSettings = {}): Promise<Locks> {
  if (typeof client?.isOpen !== "boolean" || !("on" in client)) {
    throw new TypeError("client must be a client, a pool, a Sentinel or a cluster of node-redis.");
  }
  // A pool, a Sentinel and a cluster show their prefix nowhere else, and old releases apply none.
  const keyPrefix = (client as { _keyPrefix?: Word })._keyPrefix;
  const adapt = "masters" in client ? cluster : "getMasterNode" in client ? sentinel : server;
  return createLocks({ keyPrefix, ...adapt(client as never) }, settings);
}

/** `select` may have changed it, and the library does not tell. */
async function selectedDatabase(client: Server): Promise<number | undefined> {
  const hasConnected = client.isReady || (client.isOpen && client.socketEpoch > 0);
  if (!hasConnected) return client.options?.database;
  const info = await client.sendCommand(["CLIENT", "INFO"]).catch((error) => {
    // An ACL may forbid the question, and a subscriber cannot ask it.
    if (!client.isPubSubActive && !/^(NOPERM|ERR) /.test(error?.message)) throw error;
  });
  const [, digits] = / db=(\d+)/.exec(String(info)) ?? [];
  return digits ? Number(digits) : client.options?.database;
}

/** The package has its own time limits and resends. The URL has been parsed into the rest. */
function nodeOptions({ options }: Pick<Server, "options">, { signal }: AbortController): object {
  setMaxListeners(0, signal);
  const socket = { ...options?.socket, reconnectStrategy: false, socketTimeout: undefined, signal };
  const unset = { url: undefined, commandsQueueMaxLength: undefined, legacyMode: undefined };
  return { ...options, ...PLAIN, ...unset, socket };
}

/** The signal closes the sockets that are still connecting, which the library misses. */
function destroy(
  copy: Server | redis.RedisClusterType | undefined,
  sockets: AbortController,
): unknown {
  queueMicrotask(() => sockets.abort());
  return copy?.destroy ? copy.destroy() : copy?.disconnect();
}

function server(client: Server | redis.RedisClientPoolType): Adapter {
  const inspect = async (member: Server) => ({ member, database: await selectedDatabase(member) });
  let original: Awaited<ReturnType<typeof inspect>> | undefined;
  const open: Library["open"] = (onBroken) => {
    const sockets = new AbortController();
    let copy: Server;
    return {
      async connect() {
        original ??= await ("totalClients" in client ? client.execute(inspect) : inspect(client));
        sockets.signal.throwIfAborted();
        const { member, database } = original;
        copy = member.duplicate({ ...nodeOptions(member, sockets), database });
        await copy.on("error", onBroken).connect();
      },
      send: async ({ name, words }) => copy.sendCommand([name, ...words]),
      destroy: () => destroy(copy, sockets),
    };
  };
  return { open };
}

function sentinel(client: redis.RedisSentinelType): Adapter {
  // A Sentinel client of node-redis 5 cannot be copied.
  const isShared = typeof client.duplicate !== "function";
  const own = {
    masterPoolSize: 1,
    replicaPoolSize: 0,
    reserveClient: true,
    maxCommandRediscovers: 0,
  };
  const open: Library["open"] = (onBroken) => {
    const copy = isShared ? undefined : client.duplicate({ ...PLAIN, ...own });
    // An error may be from one Sentinel of several, so it need not be the end.
    copy?.on("error", () => {});
    copy?.on("client-error", ({ type, error }) => type === "MASTER" && onBroken(error));
    return {
      connect: async () => copy?.connect(),
      send: async ({ name, words }) => (copy ?? client).sendCommand(false, [name, ...words]),
      destroy: () => copy?.destroy(),
    };
  };
  return { open, isShared };
}

function cluster(client: redis.RedisClusterType): Adapter {
  const open: Library["open"] = () => {
    const sockets = new AbortController();
    // A cluster does not show its options, but the client of a node has them.
    const node = client.masters.find((master) => master.client?.options)?.client;
    const defaults = node && { defaults: nodeOptions(node, sockets) };
    // A node that is down must not keep the client from the others.
    const own = { ...PLAIN, ...defaults, useReplicas: false, minimizeConnections: true };
    const copy = client.duplicate(own) as redis.RedisClusterType;
    // The library says only that no node is available, even if each refused the password.
    let refusal: unknown;
    copy.on("error", (error) => {
      if (refusals.has(fromLibrary(error))) refusal = error;
    });
    return {
      connect: () => copy.connect().catch((error) => Promise.reject(refusal ?? error)),
      send: async ({ key, name, words }) => copy.sendCommand(key, false, [name, ...words]),
      destroy: () => destroy(copy, sockets),
    };
  };
  return { open };
}
