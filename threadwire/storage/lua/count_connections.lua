#!lua flags=allow-oom
-- Record how many of a tenant's connections one gateway holds, unless the total would pass `limit`.
-- A count that is not repeated within `lasts_ms` lapses, so a gateway that dies takes its connections with it.
--#include args

local counts, total = PREFIX .. 'connections', args.count
local all = redis.call('HGETALL', counts)
for i = 1, #all, 2 do
  local count, lapses = string.match(all[i + 1], '(%d+) (%d+)')
  if tonumber(lapses) <= NOW then
    redis.call('HDEL', counts, all[i])
  elseif all[i] ~= args.gateway then
    total = total + count
  end
end
if args.limit and total > args.limit then return 0 end

if args.count == 0 then
  redis.call('HDEL', counts, args.gateway)
else
  redis.call('HSET', counts, args.gateway, string.format('%d %d', args.count, NOW + args.lasts_ms))
  redis.call('PEXPIRE', counts, args.lasts_ms)
end
return 1
