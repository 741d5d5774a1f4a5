/** The base of the errors below. A bad argument is a `TypeError` or a `RangeError` instead. */
export class LockError extends Error {
  override name = "LockError";
}

/** The lock was not granted before the wait ran out. */
export class LockBusy extends LockError {
  override name = "LockBusy";
}

/** The server grants nothing for now, after a failover or a restart. */
export class LockGrace extends LockBusy {
  override name = "LockGrace";
}

/** To wait would close a cycle. Release the outer holds, and start again. */
export class LockDeadlock extends LockError {
  override name = "LockDeadlock";
}

/** The hold has ended, or could not be renewed in time. The message starts with `NOTHELD`. */
export class LockLost extends LockError {
  override name = "LockLost";
}

/** The server did not answer in time or takes no writes, or `close` was called. */
export class LockUnavailable extends LockError {
  override name = "LockUnavailable";
}

/** The server does not have DLOCK, or has a release before 0.3.0. */
export class LockNoModule extends LockError {
  override name = "LockNoModule";
}

/** The password is wrong or missing, or an ACL forbids the command or the key. */
export class LockDenied extends LockError {
  override name = "LockDenied";
}

/** Any other refusal. The message starts with the server's code, such as `WRONGTYPE` or `OOM`. */
export class LockRefused extends LockError {
  override name = "LockRefused";
}
