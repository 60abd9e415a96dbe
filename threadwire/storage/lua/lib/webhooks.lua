-- A finished run's webhook is a hash of its own, so that it outlives the run. `@webhooks` says when each is due.
--#include runs
--#include queue

local WEBHOOKS = PREFIX .. '@webhooks'

local function webhook_record(ref)
  return new_record('webhook', string.match(ref, '^(.*)/(.*)$'))
end

local function charge_webhook(webhook, bytes)
  charge_tenant(webhook.space, bytes - (webhook.bytes or 0))
  update(webhook, {bytes = bytes})
end

-- `thread` is nil if it has been deleted.
local function queue_webhook(run, thread)
  local webhook, described = webhook_record(run.ref), describe_run(run)
  update(webhook, {run = described, attempts = 0})
  if thread then update(webhook, {generation = thread.generation, checkpoint = current_checkpoint(thread)}) end
  charge_webhook(webhook, RUN_BYTES + #described)
  redis.call('ZADD', WEBHOOKS, NOW, run.ref)
  redis.call('SPUBLISH', WAKE, 'webhook')
end
