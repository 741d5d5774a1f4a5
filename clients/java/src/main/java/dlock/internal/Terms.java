package dlock.internal;

import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.UnaryOperator;

/**
 * What a request asks for. Times are in milliseconds, and 0 stands for an absent option.
 *
 * @param keys as the server knows them
 * @param names the user's name for each key, which differs if the library adds a prefix
 */
record Terms(
    List<String> keys,
    Map<String, String> names,
    long lease,
    long maxHold,
    long minHold,
    boolean shared,
    int limit,
    int weight,
    boolean renews,
    String label) {
  private static final long DEFAULT_LEASE = 30_000;
  private static final int MOST_KEYS = 1_000;

  static Terms of(Collection<String> keys, UnaryOperator<String> actualKey) {
    Map<String, String> names = new LinkedHashMap<>();
    keys.forEach(key -> names.put(actualKey.apply(Objects.requireNonNull(key, "key")), key));
    List<String> distinct = List.copyOf(names.keySet());
    if (distinct.isEmpty() || distinct.size() > MOST_KEYS) {
      throw new IllegalArgumentException(
          "a request takes 1 to " + MOST_KEYS + " keys, but has " + distinct.size());
    }
    return new Terms(distinct, names, 0, 0, 0, false, 0, 0, true, "");
  }

  /** The default lease gives way to a lower cap. */
  @Override
  public long lease() {
    return lease > 0 ? lease : Math.min(DEFAULT_LEASE, maxHold > 0 ? maxHold : DEFAULT_LEASE);
  }

  /** Checks what no single setter can. A weight that never fits would wait for ever. */
  void check() {
    if (weight > limit) {
      throw new IllegalArgumentException("the weight " + weight + " needs a limit that high");
    }
    if (maxHold > 0 && lease > maxHold) {
      throw new IllegalArgumentException("the lease is longer than maxHold");
    }
  }

  Terms withKeys(List<String> keys) {
    return new Terms(keys, names, lease, maxHold, minHold, shared, limit, weight, renews, label);
  }

  Terms withLease(long lease) {
    return new Terms(keys, names, lease, maxHold, minHold, shared, limit, weight, renews, label);
  }

  Terms withMaxHold(long maxHold) {
    return new Terms(keys, names, lease, maxHold, minHold, shared, limit, weight, renews, label);
  }

  Terms withMinHold(long minHold) {
    return new Terms(keys, names, lease, maxHold, minHold, shared, limit, weight, renews, label);
  }

  Terms withShared() {
    return new Terms(keys, names, lease, maxHold, minHold, true, limit, weight, renews, label);
  }

  Terms withLimit(int limit) {
    return new Terms(keys, names, lease, maxHold, minHold, true, limit, weight, renews, label);
  }

  Terms withWeight(int weight) {
    return new Terms(keys, names, lease, maxHold, minHold, shared, limit, weight, renews, label);
  }

  Terms withLabel(String label) {
    return new Terms(keys, names, lease, maxHold, minHold, shared, limit, weight, renews, label);
  }

  Terms withRenewal(boolean renews) {
    return new Terms(keys, names, lease, maxHold, minHold, shared, limit, weight, renews, label);
  }
}
