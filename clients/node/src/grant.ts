import type { Claim } from "./claim.js";
import type { Limits, Sender } from "./sender.js";

/** The server's word that a hold lasts for `ms` from the moment `from`. */
export interface Grant {
  token: number;
  from: number;
  ms: number;
}

/** It allows for a server whose clock runs faster than ours. */
export function validUntil({ from, ms }: Grant): number {
  return from + ms * 0.99 - 2;
}

export async function renewGrant(
  sender: Sender,
  claim: Claim,
  token: number,
  leaseMs: number,
  limits: Limits,
): Promise<Grant> {
  const { value, sentAt } = await sender.send(claim.renew(leaseMs, token), limits);
  return { token, from: sentAt, ms: Number(value) };
}
