import { ErrorReply } from "redis";
import { createLock } from "./dlock.js";

/**
 * Opens one more connection, for messages. `close` ends it.
 * @param {import("redis").RedisClientType} client
 */
export async function connectLock(client) {
  const subscriber = client.duplicate();
  // It reconnects by itself, and the helper's timer covers the gap.
  await subscriber.on("error", () => {}).connect();
  const lock = await createLock(
    (command, key, ...args) => {
      const line = [command, `${client.options.keyPrefix ?? ""}${key}`, ...args.map(String)];
      // node-redis rejects a command whose reply is lost, and does not resend it.
      return client.sendCommand(line).catch((error) => {
        if (error instanceof ErrorReply) throw error;
        return client.sendCommand(line);
      });
    },
    (channel, onMessage) => subscriber.subscribe(channel, onMessage),
  );
  return { lock, close: () => subscriber.destroy() };
}
