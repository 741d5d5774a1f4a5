-- A hash of owner to count. Replies nil for a grant, or else the holder's time left.
local key, owner, lease = KEYS[1], ARGV[1], ARGV[2]
if redis.call('EXISTS', key) == 1 and redis.call('HEXISTS', key, owner) == 0 then
  return redis.call('PTTL', key)
end
redis.call('HINCRBY', key, owner, '1')
redis.call('PEXPIRE', key, lease)
