#!lua flags=allow-oom
-- Add an API key or, without a record, revoke it.
--#include args

local keys, listing = PREFIX .. 'keys', PREFIX .. 'keys:' .. args.listed_under
if args.record then
  redis.call('HSET', keys, args.id, args.record)
  redis.call('SADD', listing, args.id)
else
  redis.call('HDEL', keys, args.id)
  redis.call('SREM', listing, args.id)
  redis.call('SET', PREFIX .. 'revision', args.revision)
end
