import { Command } from "ioredis";
import { createLock } from "./dlock.js";

/** Tells ioredis where the key is, so that a Cluster sends the command to the right node. */
class KeyFirstCommand extends Command {
  getKeys() {
    return [String(this.args[0])];
  }
}

/**
 * Opens one more connection, for messages. `close` ends it.
 * @param {import("ioredis").Redis | import("ioredis").Cluster} client
 */
export async function connectLock(client) {
  const subscriber = /** @type {import("ioredis").Redis} */ (client).duplicate();
  // It reconnects by itself, and the helper's timer covers the gap.
  subscriber.on("error", () => {});
  const lock = await createLock(
    async (command, key, ...args) => {
      const prefixed = `${client.options.keyPrefix ?? ""}${key}`;
      return client.sendCommand(new KeyFirstCommand(command, [prefixed, ...args]));
    },
    (channel, onMessage) => {
      subscriber.on("message", (_, message) => onMessage(message));
      return subscriber.subscribe(channel);
    },
  );
  return { lock, close: () => subscriber.disconnect() };
}
