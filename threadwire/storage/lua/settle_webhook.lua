#!lua flags=allow-oom
-- Record how a try went. With `retry_ms` the webhook is due again then, keeping `body`; without, it is done with.
--#include webhooks

local webhook = read_fields(webhook_record(args.tenant .. '/' .. args.run_id), {'attempts', 'bytes'})
if webhook.attempts ~= args.attempt then return end

local run = open_run(args.tenant, args.run_id)
if run then update(run, {webhook_outcome = args.outcome}) end
if not args.retry_ms then
  charge_webhook(webhook, 0)
  redis.call('UNLINK', webhook.key)
  redis.call('ZREM', WEBHOOKS, webhook.ref)
  return
end
if args.body and redis.call('HSETNX', webhook.key, 'body', args.body) == 1 then
  charge_webhook(webhook, webhook.bytes + #args.body)
end
redis.call('ZADD', WEBHOOKS, NOW + args.retry_ms, webhook.ref)
