#!lua
-- Accept a run, following the multitask strategy if its thread is busy. Repeating it changes nothing.
--#include deletion

local MAX_QUEUED = 1000

local existing = find_run(args.run_id)
if existing then
  -- Since Redis 7.2, WAIT covers only what its own connection has written.
  update(existing, {updated = existing.updated})
  return describe_run(existing)
end
local accepted_key = PREFIX .. args.tenant .. ':accepted:' .. args.run_id
if args.remember_seconds and redis.call('EXISTS', accepted_key) == 1 then refuse('gone') end

local thread = open_or_clear_thread(args.create_thread)
if args.only_generation and thread.generation ~= args.only_generation then refuse('no_thread') end
local queue = PREFIX .. args.tenant .. ':thread:' .. args.thread_id .. ':queue'
local preempts = args.strategy == 'interrupt' or args.strategy == 'rollback'
for _, id in ipairs(args.answers) do
  if not thread or redis.call('HEXISTS', thread.key .. ':interrupts', id) == 0
      or redis.call('HEXISTS', thread.key .. ':answers', id) == 1 then
    refuse('no_interrupt')
  end
end
if args.checkpoint_id and not (thread and redis.call('HEXISTS', thread.key .. ':checkpoints', args.checkpoint_id) == 1) then
  refuse('no_checkpoint')
end
if thread and thread.active then
  if args.strategy == 'reject' then refuse('busy') end
  if not preempts and redis.call('LLEN', queue) >= MAX_QUEUED then refuse('queue_full') end
end

thread = thread
  or create_thread(args.thread_id, args.generation, args.user, args.labels, args.owner_terms .. ' ' .. args.label_terms)
local thread_terms = read_field(thread, 'terms')
local run = new_record('run', args.tenant, args.run_id)
update(run, {
  thread = thread.id, generation = thread.generation, owner = thread.owner, agent = args.agent_id, spec = args.spec,
  status = 'pending', created = NOW_MICROS, updated = NOW, after_seq = thread.head, timeout = args.timeout_ms,
  not_before = args.delay_ms and NOW + args.delay_ms, resumes = #args.answers > 0 and 1 or nil, inject = args.inject,
  quiet = args.quiet, awaited = args.awaited, webhook = args.webhook, ephemeral = args.ephemeral,
  terms = args.terms .. ' ' .. (string.match(thread_terms, 'owner=%S+') or ''),
})
local terms = run_terms(run, read_field(run, 'terms'))
add_terms(run, terms)
charge_tenant(run.space, run_bytes(run, terms))
if not run.quiet then count_usage(run.space, {runs = 1}) end
if args.remember_seconds then redis.call('SET', accepted_key, 1, 'EX', args.remember_seconds) end
for _, id in ipairs(args.answers) do redis.call('HSET', thread.key .. ':answers', id, run.id) end

if not thread.active then
  activate(thread, run)
elseif not preempts then
  redis.call('RPUSH', queue, run.id)
else
  local reason, displaced = 'superseded by run ' .. run.id, redis.call('LRANGE', queue, 0, -1)
  -- An interruption keeps what was said: claim.lua hands on the input of those that had not saved it.
  if args.strategy == 'interrupt' then update(run, {carried = thread.active .. ' ' .. table.concat(displaced, ' ')}) end
  for _, id in ipairs(displaced) do end_queued_run(thread, open_run(args.tenant, id), reason) end
  redis.call('RPUSH', queue, run.id)
  cancel_active_run(thread, open_run(args.tenant, thread.active), args.strategy, reason)
  run = open_run(args.tenant, run.id)
end
local described = describe_run(run, '{"agent_id":""}')
for _, term in ipairs(words(args.label_terms)) do
  if not string.find(thread_terms, term, 1, true) then
    -- Merging into users' JSON is the caller's job.
    if read_field(thread, 'metadata') ~= '{}' then return with_field(described, 'unlabelled', 1) end
    replace_metadata(thread, args.labels, thread_terms .. ' ' .. args.label_terms)
    break
  end
end
return described
