import { createClient } from "redis";
import { connectLock } from "redis-dlock/node-redis";

async function main() {
  const client = await createClient({
    url: `redis://127.0.0.1:${process.env.DLOCK_TEST_PORT}`,
  }).connect();
  const { lock, acquire, close } = await connectLock(client);
  {
    await using hold = await acquire("installed");
    // @ts-expect-error This would compile if the types had become `any`.
    hold.token satisfies string;
  }
  const during: string = await lock("installed", () => client.type("installed"));
  console.log(during, await client.type("installed"));
  await close();
  await client.quit();
}

void main();
