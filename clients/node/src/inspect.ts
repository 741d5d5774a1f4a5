// Reads the reply to `DLOCK.INFO`.
import type { LockStatus } from "./types.js";

type Fields = Record<string, unknown>;

/** A map comes as a flat array, an object or a `Map`, by the protocol and the library. */
function fieldsOf(reply: unknown): Fields {
  if (reply instanceof Map) return Object.fromEntries(reply);
  if (!Array.isArray(reply)) return Object(reply);
  const fields: Fields = {};
  for (let index = 0; index < reply.length; index += 2) fields[reply[index]] = reply[index + 1];
  return fields;
}

const listOf = (reply: unknown = []): Fields[] => (reply as unknown[]).map(fieldsOf);

function names(entry: Fields): { owner: string; label: string } {
  const owner = String(entry.owner);
  return { owner, label: owner.includes("#") ? owner.slice(owner.indexOf("#") + 1) : "" };
}

export function statusOf(reply: unknown): LockStatus {
  const { holders, waiters } = fieldsOf(reply);
  return {
    holders: listOf(holders).map((entry) => ({
      ...names(entry),
      token: Number(entry.token),
      heldMs: Number(entry.held_ms),
      timeLeftMs: Number(entry.ttl_ms),
      revoked: Number(entry.revoked) === 1,
    })),
    waiters: listOf(waiters).map((entry) => ({
      ...names(entry),
      waitedMs: Number(entry.waited_ms),
    })),
  };
}
