#!lua flags=allow-oom
-- List a worker and its agents, each until a time, and drop those whose time has passed.
--#include args

local function list(kind, id, json, milliseconds, replace)
  redis.call(replace and 'HSET' or 'HSETNX', PREFIX .. kind, id, json)
  redis.call('ZADD', PREFIX .. kind .. ':expiry', NOW + milliseconds, id)
end

list('workers', args.worker_id, args.worker, args.worker_ms, true)
for i, id in ipairs(args.agent_ids) do list('agents', id, args.agents[i], args.agent_ms, args.replace) end
local first = PREFIX .. 'agents:first'
if args.agent_ids[1] and (args.replace or redis.call('EXISTS', first) == 0) then redis.call('SET', first, args.agent_ids[1]) end

for _, kind in ipairs({'workers', 'agents'}) do
  for _, id in ipairs(redis.call('ZRANGEBYSCORE', PREFIX .. kind .. ':expiry', 0, NOW, 'LIMIT', 0, 100)) do
    redis.call('HDEL', PREFIX .. kind, id)
    redis.call('ZREM', PREFIX .. kind .. ':expiry', id)
  end
end
