-- Replies the depth left, or nil for a stranger. The last release wakes the waiters.
local key, owner, lease = KEYS[1], ARGV[1], ARGV[2]
if redis.call('HEXISTS', key, owner) == 0 then
  return nil
end
local depth = redis.call('HINCRBY', key, owner, '-1')
if depth > 0 then
  redis.call('PEXPIRE', key, lease)
else
  redis.call('DEL', key)
  redis.call('PUBLISH', key, 'free')
end
return depth
