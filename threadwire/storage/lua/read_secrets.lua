#!lua flags=allow-oom
-- The accounts' revision and the signing secrets, making any that are missing from `fresh`. Answers with `Secrets`.
-- Tickets have a secret for each hour, so an old backup cannot sign one. The next hour's is handed out early.
--#include args

local secrets, hour = PREFIX .. 'secrets', math.floor(NOW / 3600000)
for i, name in ipairs({'keys', hour, hour + 1}) do redis.call('HSETNX', secrets, name, args.fresh[i]) end

local all, tickets = redis.call('HGETALL', secrets), {}
for i = 1, #all, 2 do
  local its_hour = tonumber(all[i])
  if its_hour and its_hour < hour - 2 then
    redis.call('HDEL', secrets, all[i])
  elseif its_hour then
    tickets[all[i]] = all[i + 1]
  end
end
return cjson.encode({
  revision = redis.call('GET', PREFIX .. 'revision') or '', keys = redis.call('HGET', secrets, 'keys'),
  tickets = tickets, hour = hour,
})
