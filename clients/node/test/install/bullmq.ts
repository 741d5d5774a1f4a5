import { Queue, Worker } from "bullmq";
import { Redis } from "ioredis";
import { connectLock } from "redis-dlock/ioredis";

async function main() {
  const url = `redis://127.0.0.1:${process.env.DLOCK_TEST_PORT}`;
  const connection = new Redis(url, { maxRetriesPerRequest: null });
  const { lock, close } = await connectLock(connection);
  const queue = new Queue("installed", { connection });
  const job = () => lock("installed", () => connection.type("installed"));
  const worker = new Worker("installed", job, { connection });
  const during = new Promise((resolve, reject) => {
    worker.on("completed", (_job, result) => resolve(result));
    worker.on("failed", (_job, error) => reject(error));
  });
  await queue.add("job", {});
  console.log(await during, await connection.type("installed"));
  await Promise.all([worker.close(), queue.close(), close()]);
  connection.disconnect();
}

void main();
