package dlock;

/**
 * The candidate that leads.
 *
 * @param value what it campaigned with, such as its address
 * @param token the fencing token of its hold, which is higher for each later leader
 */
public record Leader(String value, long token) {}
