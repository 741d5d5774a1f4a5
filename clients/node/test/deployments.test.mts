// A prefix and a database under Sentinel and Cluster. The shared scenarios have the failovers.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { type TestContext, test } from "node:test";
import * as overIoredis from "redis-dlock/ioredis";
import * as overNodeRedis from "redis-dlock/node-redis";
import { Cluster, destroy, needs, nodeRedis, Redis } from "./libraries.mjs";
import { admin, handsOver, host, port, until } from "./support.mjs";

const keyPrefix = "app:";

async function freePort(): Promise<number> {
  const server = createServer().listen(0, host);
  await once(server, "listening");
  const address = server.address() as AddressInfo;
  await once(server.close(), "close");
  return address.port;
}

/** Starts another process of the test server's program. */
async function start(t: TestContext, config: string, ...flags: string[]) {
  const [, path = ""] = /executable:(.*)\r/.exec(await admin.info("server")) ?? [];
  // A server that was found on the PATH takes itself to be in its own folder.
  const program = existsSync(path) ? path : basename(path);
  const [cwd, port] = [await mkdtemp(join(tmpdir(), "dlock-")), await freePort()];
  await writeFile(join(cwd, "conf"), `bind ${host}\nport ${port}\n${config}\n`);
  const child = spawn(program, ["conf", ...flags], { cwd, stdio: "ignore" });
  const exited = once(child, "exit");
  const client = new Redis({ host, port, maxRetriesPerRequest: null }).on("error", () => {});
  t.after(async () => {
    client.disconnect();
    child.kill("SIGKILL");
    await exited;
    await rm(cwd, { recursive: true });
  });
  await client.ping();
  return { client, address: { host, port } };
}

test("Sentinel", async (t) => {
  const { address } = await start(t, `sentinel monitor locks ${host} ${port} 1`, "--sentinel");

  await t.test("ioredis", async (t) => {
    const client = new Redis({ sentinels: [address], name: "locks", keyPrefix, db: 3 });
    t.after(() => client.disconnect());
    await handsOver(await overIoredis.connectLock(client), client);
  });

  await t.test("node-redis", needs("createSentinel"), async (t) => {
    const options = { name: "locks", keyPrefix, nodeClientOptions: { database: 3 } };
    const client = nodeRedis.createSentinel({ ...options, sentinelRootNodes: [address] });
    await client.connect();
    t.after(() => client.destroy());
    await handsOver(await overNodeRedis.connectLock(client), client);
  });
});

test("Cluster", async (t) => {
  const modules = ((await admin.call("MODULE", "LIST")) as unknown[]).flat();
  const path = modules[modules.indexOf("path", modules.indexOf("dlock")) + 1];
  const config = `cluster-enabled yes\ncluster-port ${await freePort()}\ncluster-announce-ip ${host}`;
  const { client: node, address } = await start(t, `${config}\nloadmodule ${path}`);
  await node.call("CLUSTER", "ADDSLOTSRANGE", 0, 16383);
  await until("the cluster", async () => /state:ok/.test(`${await node.call("CLUSTER", "INFO")}`));

  await t.test("ioredis", async (t) => {
    const client = new Cluster([address], { redisOptions: { keyPrefix } });
    t.after(() => client.disconnect());
    await handsOver(await overIoredis.connectLock(client), client);
  });

  await t.test("node-redis", async (t) => {
    const client = nodeRedis.createCluster({ rootNodes: [{ socket: address }], keyPrefix });
    await client.connect();
    t.after(() => destroy(client));
    await handsOver(await overNodeRedis.connectLock(client), client);
  });
});
