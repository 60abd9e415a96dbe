#!lua flags=no-writes
-- A tenant's part of one shard: stored bytes, unfinished runs, and today's model tokens.
--#include index

local IDEMPOTENCY_BYTES = 400

local space = PREFIX .. args.tenant .. ':'
local bytes = tonumber(redis.call('GET', space .. 'bytes') or 0)
local remembered = redis.call('HGETALL', space .. 'idempotency:counts')
for i = 1, #remembered, 2 do
  if remembered[i] * 1000 > NOW then bytes = bytes + remembered[i + 1] * IDEMPOTENCY_BYTES end
end
return {
  bytes,
  redis.call('ZLEXCOUNT', space .. 'runs', before_term('status=pending'), after_term('status=pending')),
  tonumber(redis.call('HGET', space .. 'usage:' .. math.floor(NOW / 86400000), 'tokens') or 0),
}
