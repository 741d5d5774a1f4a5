import { setMaxListeners } from "node:events";
import {
  createClient,
  createCluster,
  createSentinel,
  ErrorReply,
  type RedisClientOptions,
  type RedisClusterOptions,
  type RedisSentinelOptions,
} from "redis";
import { type Connection, type ConnectionEvents, rotated } from "./library.js";
import { createLocks, PATIENCE_MS } from "./locks.js";
import { clientTerms } from "./settings.js";
import { now, settled } from "./time.js";
import type { ClientSettings, Locks } from "./types.js";

export * from "./index.js";

/** What `createClient`, `createSentinel` or `createCluster` returns, with any type arguments. */
interface Client {
  readonly isOpen: boolean;
  duplicate(): unknown;
}

type Options = RedisClientOptions | RedisSentinelOptions | RedisClusterOptions;
type Opener = (events: ConnectionEvents, signal: AbortSignal) => Connection;

/** No type mapping, cache or time limit of the user's applies to the lock commands. */
const PLAIN = { commandOptions: { timeout: undefined }, clientSideCache: undefined };

/**
 * Opens two connections with the settings of `client`, one for commands and one for messages.
 * `client` itself is not changed. A server that is away does not make this reject.
 */
export async function connectLock(client: Client, settings: ClientSettings = {}): Promise<Locks> {
  const terms = clientTerms(settings);
  const options = optionsOf(client);
  let opener: Opener;
  if ("rootNodes" in options) opener = clusterOpener(options);
  else if ("sentinelRootNodes" in options) opener = sentinelOpener(options);
  else
    opener = serverOpener({ ...options, database: (await database(client)) ?? options.database });

  const open = (events: ConnectionEvents): Connection => {
    // The library's `destroy` misses sockets that are still connecting or looking for the primary.
    const sockets = new AbortController();
    setMaxListeners(0, sockets.signal);
    const connection = opener(events, sockets.signal);
    const destroy = () => {
      connection.destroy();
      sockets.abort();
    };
    return { ...connection, destroy };
  };
  return createLocks({ keyPrefix: options.keyPrefix, open, isReply }, terms);
}

function isReply(error: unknown): error is Error {
  return error instanceof ErrorReply;
}

/** A Sentinel client shows its options only to the constructor that `duplicate` calls. */
function optionsOf(client: Client): Options {
  let options: Options | undefined;
  class Recorder {
    constructor(given: Options) {
      options = given;
    }
  }
  if (typeof client?.isOpen === "boolean" && typeof client.duplicate === "function") {
    Object.create(Object.create(client, { constructor: { value: Recorder } })).duplicate();
  }
  if (options) return options;
  throw new TypeError("client must come from createClient, createSentinel or createCluster.");
}

/** `select` may have changed the database, and the library does not tell. */
async function database(client: Client): Promise<number | undefined> {
  const server = client as ReturnType<typeof createClient>;
  if (!server.isReady) return undefined;
  let db: number | undefined;
  const asked = server.sendCommand(["CLIENT", "INFO"]).then((info) => {
    const [, digits] = / db=(\d+)/.exec(String(info)) ?? [];
    if (digits) db = Number(digits);
  });
  await settled(asked, now() + PATIENCE_MS);
  return db;
}

/** The package has its own time limits and resends. */
function nodeOptions<T extends { socket?: object }>(options: T | undefined, signal: AbortSignal) {
  const socket = { ...options?.socket, reconnectStrategy: false, socketTimeout: undefined, signal };
  return { ...options, ...PLAIN, commandsQueueMaxLength: undefined, socket } as unknown as T;
}

function serverOpener(options: RedisClientOptions): Opener {
  return (events, signal) => {
    // The URL has been parsed into the other options, and would override the database.
    const copy = createClient({ ...nodeOptions(options, signal), url: undefined });
    copy.on("error", events.broken);
    return {
      connect: () => copy.connect(),
      send: (_key, name, words) => copy.sendCommand([name, ...words]),
      subscribe: (channel, onMessage) => copy.subscribe(channel, onMessage),
      destroy: () => copy.destroy(),
    };
  };
}

function sentinelOpener(options: RedisSentinelOptions): Opener {
  let turn = 0;
  return (events, signal) => {
    const copy = createSentinel({
      ...options,
      ...PLAIN,
      sentinelRootNodes: rotated(options.sentinelRootNodes, turn++),
      nodeClientOptions: nodeOptions(options.nodeClientOptions, signal),
      sentinelClientOptions: nodeOptions(options.sentinelClientOptions, signal),
      maxCommandRediscovers: 0,
      masterPoolSize: 1,
      replicaPoolSize: 0,
      reserveClient: true,
      passthroughClientErrorEvents: false,
    });
    // This is the subscriber's socket or one Sentinel of several, so it need not be the end.
    copy.on("error", events.impaired);
    copy.on("client-error", ({ type, error }) => type === "MASTER" && events.broken(error));
    copy.on("reconnecting", () => events.broken(new Error("The primary has changed.")));
    return {
      connect: () => copy.connect(),
      send: (_key, name, words) => copy.sendCommand(false, [name, ...words]),
      subscribe: (channel, onMessage) => copy.subscribe(channel, onMessage),
      destroy: () => void copy.destroy().catch(() => {}),
    };
  };
}

function clusterOpener(options: RedisClusterOptions): Opener {
  return (events, signal) => {
    const copy = createCluster({
      ...options,
      ...PLAIN,
      rootNodes: options.rootNodes.map((node) => nodeOptions(node, signal)),
      defaults: nodeOptions(options.defaults, signal),
      useReplicas: false,
      // A node that is down must not keep the client from the others.
      minimizeConnections: true,
    });
    // The library says only that no node is available, even if each refused the password.
    let refusal: Error | undefined;
    copy.on("error", (error) => {
      if (isReply(error)) refusal = error;
    });
    copy.on("node-error", events.impaired);
    return {
      connect: () => copy.connect().catch((error) => Promise.reject(refusal ?? error)),
      send: (key, name, words) => copy.sendCommand(key, false, [name, ...words]),
      subscribe: (channel, onMessage) => copy.subscribe(channel, onMessage),
      destroy: () => copy.destroy(),
    };
  };
}
