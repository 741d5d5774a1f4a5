import { Redis } from "ioredis";
import { connectLock } from "redis-dlock/ioredis";
import { StandIn } from "redis-dlock/testing";

async function main() {
  const client = new Redis(`redis://127.0.0.1:${process.env.DLOCK_TEST_PORT}`);
  const { lock, acquire, close } = await connectLock(client);
  {
    await using hold = await acquire("installed");
    // @ts-expect-error This would compile if the types had become `any`.
    hold.token satisfies string;
  }
  const during: string = await lock("installed", () => client.type("installed"));
  console.log(during, await client.type("installed"));
  await close();
  client.disconnect();

  const offline = await new StandIn().connect();
  await offline.lock("installed", () => {});
  await offline.close();
}

void main();
