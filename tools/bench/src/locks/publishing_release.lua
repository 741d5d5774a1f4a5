-- Replies 1 if the caller held the lock, and then tells subscribers that it is free. Else 0.
if redis.call('GET', KEYS[1]) ~= ARGV[1] then
  return 0
end
redis.call('DEL', KEYS[1])
redis.call('PUBLISH', 'free', KEYS[1])
return 1
