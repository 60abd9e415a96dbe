#!lua flags=no-writes
-- The agents or workers that are still listed, in order of id but for the one marked first.
--#include args

local key, found = PREFIX .. args.kind, {}
local ids, first = redis.call('ZRANGEBYSCORE', key .. ':expiry', '(' .. NOW, '+inf'), redis.call('GET', key .. ':first')
table.sort(ids)
for _, id in ipairs(ids) do table.insert(found, id == first and 1 or #found + 1, redis.call('HGET', key, id)) end
return found
