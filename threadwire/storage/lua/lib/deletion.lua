-- Deleting a thread takes a fixed number of steps; its runs are hidden at once and purged in portions.
--#include lifecycle

local THREAD_PARTS = {'log', 'queue', 'history', 'checkpoints', 'interrupts', 'answers', 'records', 'scratch', 'undo'}

local DELETED = 'the thread was deleted'

-- Remove some of a deleted thread's runs, and schedule the rest. Those that had not finished end here.
local function purge_runs(tenant, name)
  local term = 'thread=' .. name
  local members = redis.call('ZRANGEBYLEX', PREFIX .. tenant .. ':runs', before_term(term), after_term(term),
    'LIMIT', 0, 200)
  for _, member in ipairs(members) do
    local run = open_run(tenant, string.sub(member, -36))
    if run.webhook and not is_finished(run) and not args.erases_tenant then
      queue_webhook(setmetatable({status = 'interrupted', reason = DELETED, updated = NOW}, {__index = run}))
    end
    remove_run(run)
  end
  if #members == 200 then schedule('purge', tenant .. '/' .. name, NOW) end
end

local function delete_thread(thread)
  local run = thread.active and open_run(thread.tenant, thread.active)
  if run then
    withdraw(thread, run)
    redis.call('SPUBLISH', WAKE, 'cancel ' .. run.id)
    emit_closers(thread)
  end
  emit_notice(thread, 'deleted', {threadId = thread.id})
  if run then emit_lifecycle(thread, run, 'failed', DELETED) end
  publish(thread, thread.active, nil, true)

  unlist(thread)
  charge_tenant(thread.space, -thread.bytes)
  local keys = {thread.key, pool_key(thread, 'messages'), pool_key(thread, 'values')}
  for _, part in ipairs(THREAD_PARTS) do keys[#keys + 1] = thread.key .. ':' .. part end
  redis.call('UNLINK', unpack(keys))
  unschedule('expire', thread.ref)
  unschedule('delete', thread.ref)
  purge_runs(thread.tenant, thread.id .. '.' .. thread.generation)
end

-- The thread that a caller names, if it is there. One that only lingers for its run's result is in nobody's way.
local function open_or_clear_thread(will_create)
  local thread = open_thread(args.tenant, args.thread_id)
  if thread and not reaches(thread) then refuse(will_create and 'taken' or 'no_thread') end
  if thread and not thread.hidden then return thread end
  if not will_create then refuse('no_thread') end
  if thread then delete_thread(thread) end
end
