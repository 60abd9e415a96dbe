#!lua flags=no-writes
-- A tenant's part of one shard: stored bytes, unfinished runs, and today's model tokens.
--#include index

local space = PREFIX .. args.tenant .. ':'
return {
  tonumber(redis.call('GET', space .. 'bytes') or 0),
  redis.call('ZLEXCOUNT', space .. 'runs', before_term('status=pending'), after_term('status=pending')),
  tonumber(redis.call('HGET', space .. 'usage:' .. math.floor(NOW / 86400000), 'tokens') or 0),
}
