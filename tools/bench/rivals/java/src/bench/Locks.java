package bench;

import java.util.concurrent.locks.Lock;
import java.util.function.Function;

/** A client's re-entrant locks by name. Both kinds renew their leases. */
record Locks(Function<String, Lock> plain, Function<String, Lock> fair) {}
