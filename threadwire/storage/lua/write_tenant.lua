#!lua flags=allow-oom
-- Replace a tenant's record if it is still `expected` (empty for none), and answer with the record as it then is.
--#include args

local tenants, retained = PREFIX .. 'tenants', PREFIX .. 'retained'
local current = redis.call('HGET', tenants, args.name) or ''
if current ~= args.expected then return current end
if args.record == '' then redis.call('HDEL', tenants, args.name) else redis.call('HSET', tenants, args.name, args.record) end
redis.call(args.has_retention and 'SADD' or 'SREM', retained, args.name)
if current ~= '' then redis.call('SET', PREFIX .. 'revision', args.revision) end
return args.record
