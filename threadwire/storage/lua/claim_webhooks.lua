#!lua flags=allow-oom
-- Lease up to `limit` webhooks that are due, by making them due again when the lease ends. Answers with `Delivery`s.
--#include webhooks

local claimed = {}
for _, ref in ipairs(redis.call('ZRANGEBYSCORE', WEBHOOKS, 0, NOW, 'LIMIT', 0, args.limit)) do
  local webhook = read_fields(webhook_record(ref), {'attempts', 'run', 'generation', 'checkpoint'})
  if webhook.attempts then
    update(webhook, {attempts = webhook.attempts + 1})
    redis.call('ZADD', WEBHOOKS, NOW + args.lease_ms, ref)
    claimed[#claimed + 1] = json_object(
      {tenant = webhook.tenant, attempt = webhook.attempts, generation = webhook.generation},
      {run = webhook.run, checkpoint = webhook.checkpoint})
  else
    redis.call('ZREM', WEBHOOKS, ref)
  end
end
return claimed
