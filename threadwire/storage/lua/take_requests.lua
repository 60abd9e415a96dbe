#!lua flags=allow-oom
-- Take up to `wanted` requests from a bucket that holds a minute's worth and refills steadily.
-- Answers with how many were taken, and the milliseconds until there is one if there is none.
--#include args

local bucket, per_ms = PREFIX .. 'requests', args.per_minute / 60000
local stored = redis.call('HMGET', bucket, 'level', 'at', 'per_minute')
local level = args.per_minute
if tonumber(stored[3] or -1) == args.per_minute then
  level = math.min(level, stored[1] + math.max(NOW - stored[2], 0) * per_ms)
end
if level < 1 then return {0, per_ms > 0 and math.ceil((1 - level) / per_ms) or 60000} end

local taken = math.min(args.wanted, math.floor(level))
redis.call('HSET', bucket, 'level', level - taken, 'at', NOW, 'per_minute', args.per_minute)
redis.call('PEXPIRE', bucket, 60000)
return {taken, 0}
