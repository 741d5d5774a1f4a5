#!lua flags=no-writes,allow-stale
-- For the -script option of redis_exporter, which does not know the fields of INFO dlock.
-- The flags let it run on a server that is full, paused for writes or cut off from its primary.
local fields = {}
for name, value in redis.call('INFO', 'dlock'):gmatch('(dlock_[%w_]+):(%d+)') do
  fields[#fields + 1] = name
  fields[#fields + 1] = value
end
return fields
