#!lua
-- Keep `record` under an idempotency key, or answer with the record that it already has.
-- Such keys outlive their runs and expire unseen, so read_meter.lua charges for them by the hour in which they were made.
--#include args

local space = PREFIX .. args.tenant .. ':idempotency:'
local earlier = redis.call('SET', space .. args.name, args.record, 'NX', 'GET', 'EX', args.seconds)
if earlier then return earlier end

local counts, lapses = space .. 'counts', math.ceil((NOW / 1000 + args.seconds) / 3600) * 3600
if redis.call('HINCRBY', counts, lapses, 1) == 1 then
  redis.call('EXPIREAT', counts, lapses)
  for _, time in ipairs(redis.call('HKEYS', counts)) do
    if time * 1000 <= NOW then redis.call('HDEL', counts, time) end
  end
end
