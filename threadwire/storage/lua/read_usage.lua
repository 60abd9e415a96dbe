#!lua flags=no-writes
-- A tenant's counters in one partition, for the last `days` days: pairs of a day's number and its fields.
--#include args

local today, reply = math.floor(NOW / 86400000), {}
for day = today - args.days + 1, today do
  local fields = redis.call('HGETALL', PREFIX .. args.tenant .. ':usage:' .. day)
  if #fields > 0 then reply[#reply + 1] = {day, fields} end
end
return reply
