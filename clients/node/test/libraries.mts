// The tests run on every supported release of the libraries, with the types of the newest.
import { createRequire } from "node:module";
import type * as ioredis from "ioredis";
import type * as redis from "redis";

const require = createRequire(import.meta.url);

export const Redis: typeof ioredis.Redis = require("ioredis");
export const Cluster: typeof ioredis.Cluster = require("ioredis").Cluster;
export const nodeRedis: typeof redis = require("redis");

/** Skips a test on a release of node-redis that lacks this export. */
export const needs = (name: keyof typeof redis) => ({ skip: !(name in nodeRedis) });

export function destroy(client: object): unknown {
  const { destroy, disconnect } = client as Record<string, () => unknown>;
  return (destroy ?? disconnect)?.call(client);
}
