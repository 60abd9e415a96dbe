#!lua flags=allow-oom
-- Lease some crons that are due. One whose worker does not move it on falls due again when the lease ends.
-- Answers with the time, then each cron's tenant and body.
--#include documents

local reply = {NOW}
for _, ref in ipairs(redis.call('ZRANGEBYSCORE', CRONS, 0, NOW, 'LIMIT', 0, args.limit)) do
  local cron = new_record('cron', string.match(ref, '^(.*)/(.*)$'))
  local body = read_field(cron, 'body')
  if body then
    redis.call('ZADD', CRONS, NOW + args.lease_ms, ref)
    reply[#reply + 1] = {cron.tenant, body}
  else
    redis.call('ZREM', CRONS, ref)
  end
end
return reply
