#!lua flags=allow-oom
-- Lease up to `limit` webhooks that are due, by making them due again when the lease ends. Those of `crowding` tenants
-- are put off, so that others' come to the front. Answers with how many are still due, then each `Delivery`.
--#include webhooks

local PUT_OFF_MS = 2000

local claimed, crowding = {}, {}
for _, tenant in ipairs(args.crowding) do crowding[tenant] = true end
for _, ref in ipairs(redis.call('ZRANGEBYSCORE', WEBHOOKS, 0, NOW, 'LIMIT', 0, 200)) do
  if #claimed == args.limit then break end
  local webhook = webhook_record(ref)
  if crowding[webhook.tenant] then
    redis.call('ZADD', WEBHOOKS, NOW + PUT_OFF_MS, ref)
  elseif read_fields(webhook, {'attempts', 'run', 'generation', 'checkpoint'}).attempts then
    update(webhook, {attempts = webhook.attempts + 1})
    redis.call('ZADD', WEBHOOKS, NOW + args.lease_ms, ref)
    claimed[#claimed + 1] = json_object(
      {tenant = webhook.tenant, attempt = webhook.attempts, generation = webhook.generation},
      {run = webhook.run, checkpoint = webhook.checkpoint})
  else
    redis.call('ZREM', WEBHOOKS, ref)
  end
end
return {redis.call('ZCOUNT', WEBHOOKS, 0, NOW), unpack(claimed)}
