package dlock.testing;

/** The hold of one key. After its end, it stays for the rest of its minimum time. */
final class Grant {
  final Claim claim;
  final String key;
  final long token;
  final long grantedAt;
  long endsAt;
  boolean isShared;
  boolean isRevoked;

  /** The latest request that was told of this hold. */
  Claim.Listener listener;

  Grant(Claim claim, String key, long token, long now) {
    this.claim = claim;
    this.key = key;
    this.token = token;
    grantedAt = now;
    endsAt = now + claim.lease();
    isShared = claim.shared();
    listener = claim.listener();
  }

  long freeAt() {
    return Math.max(endsAt, grantedAt + claim.minHold());
  }

  /** Whether this hold alone keeps the claim from being granted. */
  boolean excludes(Claim other) {
    boolean canShare = isShared && other.shared();
    return other.keys().contains(key)
        && !(canShare && claim.weight() + other.weight() <= other.limit());
  }
}
