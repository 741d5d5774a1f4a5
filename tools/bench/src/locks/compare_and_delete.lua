-- Replies 1 if the caller held the lock, or else 0.
return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('DEL', KEYS[1]) or 0
