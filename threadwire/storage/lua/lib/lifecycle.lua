-- A run's transitions. Each changes the run, its thread and the log together.
--#include runs
--#include state
--#include queue
--#include webhooks

local LIFECYCLE = {success = 'completed', error = 'failed', timeout = 'failed', interrupted = 'interrupted'}

local function emit_lifecycle(thread, run, status, reason)
  local data = cjson.encode({event = status, graphName = run.agent, error = reason})
  update(thread, {lifecycle = data})
  return emit_root(thread, 'lifecycle', data)
end

-- Make `run` its thread's active run.
local function activate(thread, run)
  update(thread, {
    active = run.id, agent = run.agent, base = thread.checkpoint, base_terms = read_field(thread, 'value_terms'),
    base_count = redis.call('LLEN', thread.key .. ':history'),
  })
  if not run.quiet then update(thread, {run = run.id, run_from = thread.head, awaited = run.awaited and NOW or false}) end
  if run.after_seq ~= thread.head then update(run, {after_seq = thread.head}) end
  -- Any other input leaves the pending questions behind, unanswered.
  if not run.resumes then
    for _, id in ipairs((pending_interrupts(thread))) do redis.call('HSET', thread.key .. ':answers', id, run.id) end
  end
  set_status(thread, 'busy')
  if (run.not_before or 0) > NOW then schedule('start', thread.ref, run.not_before) else make_ready(thread, run) end
end

-- A worker leaves with each batch the events that close its half-streamed messages, in case it dies.
local function emit_closers(thread)
  local count, closers = string.match(read_field(thread, 'closers') or '', '^(%d+) (.+)$')
  if closers then emit(thread, closers, tonumber(count)) end
end

local function close_attempt(thread)
  update(thread, {fence = false, batch = false, closers = false})
end

local function settle_run(thread, run, status, reason, seq)
  if run.discarded and not run.quiet then unlist_run(run) end
  if run.quiet then
    schedule('forget', run.ref, NOW + args.result_ms)
  else
    remove_terms(run, {'status=pending'})
    add_terms(run, {'status=' .. status})
    redis.call('HINCRBY', PREFIX .. '@outcomes', status, 1)
  end
  update(run, {status = status, reason = reason, updated = NOW, ended_seq = seq, checkpoint = thread.checkpoint})
  if run.webhook then queue_webhook(run, thread) end
end

-- Give the questions that `run` took back to the thread, or drop them with all that no later run has taken.
local function release_interrupts(thread, run, give_back)
  local interrupts, answers = thread.key .. ':interrupts', thread.key .. ':answers'
  for _, id in ipairs(redis.call('HKEYS', interrupts)) do
    local taker = redis.call('HGET', answers, id)
    if taker == run.id then redis.call('HDEL', answers, id) end
    if not give_back and (taker == run.id or not taker) then redis.call('HDEL', interrupts, id) end
  end
end

local function raise_interrupts(thread, run)
  for i, id in ipairs(args.interrupt_ids) do
    -- An answer that came while the run was active is already on its way.
    if redis.call('HEXISTS', thread.key .. ':answers', id) == 0 then
      local seq = run.quiet and 0 or emit(thread, args.interrupt_events[i])
      redis.call('HSET', thread.key .. ':interrupts', id, with_field(args.interrupts[i], 'seq', seq))
    end
  end
end

-- A run that never became active ends with a notice, since a lifecycle event would end the active run for clients.
local function end_queued_run(thread, run, reason)
  redis.call('LREM', thread.key .. ':queue', 1, run.id)
  release_interrupts(thread, run, true)
  emit_notice(thread, 'run_ended', {runId = run.id, status = 'interrupted', reason = reason})
  settle_run(thread, run, 'interrupted', reason, thread.head + thread.emitted)
  publish(thread, run.id, {run.id})
end

local function go_on(thread, status, paused)
  local next_id = redis.call('LPOP', thread.key .. ':queue')
  if next_id then return activate(thread, open_run(thread.tenant, next_id)) end
  if paused or redis.call('EXISTS', thread.key .. ':interrupts') == 1 then
    set_status(thread, 'interrupted')
  else
    set_status(thread, LIFECYCLE[status] == 'failed' and 'error' or 'idle')
  end
  if thread.doomed then
    unlist(thread)
    update(thread, {hidden = 1})
    schedule('delete', thread.ref, NOW + args.result_ms)
  end
end

-- End the active run. If `paused`, it leaves the interrupts in `args`.
local function end_run(thread, run, status, reason, paused)
  local rolled_back = thread.cancel == 'rollback'
  if rolled_back or (thread.cancel and status ~= 'success') then
    status, reason, paused = 'interrupted', thread.cancel_reason, false
  end
  withdraw(thread, run)
  emit_closers(thread)
  if rolled_back then roll_back(thread) end
  redis.call('UNLINK', thread.key .. ':undo')
  release_interrupts(thread, run, rolled_back or not (run.entered or paused or status == 'success'))
  if thread.values_seq ~= thread.head + (thread.emitted or 0) then emit_state(thread) end
  if paused then raise_interrupts(thread, run) end

  if run.quiet then
    emit_notice(thread, 'run_ended', {runId = run.id, status = status, reason = reason})
  else
    update(thread, {ended_seq = emit_lifecycle(thread, run, LIFECYCLE[status], reason)})
  end
  local ended = words(run.id .. ' ' .. (run.absorbed or ''))
  for _, id in ipairs(ended) do
    settle_run(thread, id == run.id and run or open_run(thread.tenant, id), status, reason, thread.head + thread.emitted)
  end
  publish(thread, run.id, ended)

  update(thread, {
    active = false, deadline = false, cancel = false, cancel_reason = false, base = false, base_count = false,
    base_terms = false, doomed = run.ephemeral,
  })
  close_attempt(thread)
  go_on(thread, status, paused)
  settle_log(thread)
end

-- End the attempt and put the run back in the queue. Only a crash counts towards the cap on attempts.
local function retry_run(thread, run, reason, crashed)
  if thread.cancel then return end_run(thread, run, 'interrupted') end
  local retries = cjson.decode(read_field(run, 'retries') or '[]')
  retries[math.min(#retries + 1, 100)] = reason
  update(run, {retries = cjson.encode(retries), crashes = (run.crashes or 0) + (crashed and 1 or 0), updated = NOW})
  if crashed and run.crashes >= args.max_attempts then
    return end_run(thread, run, 'error', 'gave up after ' .. run.crashes .. ' attempts: ' .. reason)
  end
  withdraw(thread, run)
  emit_closers(thread)
  emit_notice(thread, 'retry', {runId = run.id, reason = reason})
  publish(thread, run.id)
  close_attempt(thread)
  make_ready(thread, run)
end

-- A worker is asked to stop, so that it can save what the user saw. tick.lua ends a run whose worker does not.
local function cancel_active_run(thread, run, action, reason)
  if thread.cancel ~= 'rollback' then update(thread, {cancel = action, cancel_reason = reason}) end
  if not thread.fence then return end_run(thread, run, 'interrupted') end
  update(thread, {deadline = math.min(thread.deadline, NOW)})
  redis.call('SPUBLISH', WAKE, 'cancel ' .. run.id)
end
