#!lua
-- See that a tenant's store is swept soon after a time, given as `expires` or `ttl_ms`, and answer with that time.
-- Times are rounded up by a few percent of the wait, so that a busy tenant's items share few appointments.
--#include args

-- The store is on another server of a Cluster, whose clock may be a little behind.
local MARGIN = 1000

local expires = args.expires or NOW + args.ttl_ms
local step = 2 ^ math.ceil(math.log(math.max(1000, (expires - NOW) / 64)) / math.log(2))
local due = math.ceil((expires + MARGIN) / step) * step
redis.call('ZADD', PREFIX .. 'due', due, string.format('%s %.0f', args.tenant, due))
return expires
