#!lua flags=allow-oom
-- An attempt's batch with all that goes with it: state, records, usage, and perhaps the run's end.
-- Answers with the log's head, or 'fenced'.
--#include fence
--#include lifecycle

local thread = open_thread(args.tenant, args.thread_id)
if not thread then return 'fenced' end
local verdict = check_batch(thread, args.generation, args.fence, args.batch, args.acknowledged_seq)
local run = open_run(args.tenant, args.run_id)

if verdict == 'rewound' then
  -- Readers may have seen the lost events. Skipping their numbers leaves a hole that each reports as a gap.
  local seen = math.max(thread.head, args.acknowledged_seq + args.event_count)
  update(thread, {head = seen + 1, nonce = string.sub(NOW_MICROS, -12)})
  if thread.fence == args.fence then retry_run(thread, run, 'storage lost recent writes') end
  return 'fenced'
elseif verdict then
  return verdict == 'repeated' and thread.head or verdict
end

-- `changes` alternates names and values; an empty value deletes. Returns the change in size.
local function write_fields(part, changes)
  local key, bytes = thread.key .. ':' .. part, 0
  for i = 1, #changes, 2 do
    local name, value = changes[i], changes[i + 1]
    if part == 'records' then keep_for_undo(thread, part, name, redis.call('HGET', key, name)) end
    bytes = bytes + put_field(key, name, value)
  end
  return bytes
end

local function absorb(id)
  if redis.call('LREM', thread.key .. ':queue', 1, id) == 0 then return end
  update(open_run(args.tenant, id), {status = 'running', absorbed_by = run.id, entered = 1, updated = NOW})
  update(run, {absorbed = (run.absorbed or '') .. ' ' .. id})
  emit_notice(thread, 'injected', {runId = id, into = run.id})
end

if args.checkpoints then
  write_state(thread)
  if args.values_event then update(thread, {values_seq = thread.head + args.values_event}) end
  if not run.entered then update(run, {entered = 1}) end
end
update(thread, {batch = args.batch, closers = args.closers})
if args.events then emit(thread, args.events, args.event_count) end
if args.records then charge(thread, write_fields('records', args.records)) end
if args.scratch then
  local bytes = write_fields('scratch', args.scratch)
  redis.call('HINCRBY', thread.key, 'scratch_bytes', bytes)
  charge(thread, bytes)
end
if args.usage then count_usage(thread.space, args.usage) end
if args.lease_ms then redis.call('ZADD', LEASES, NOW + args.lease_ms, thread.ref) end
if args.acquitted then update(run, {crashes = false, trial_ms = false}) end
if args.tree then update(run, {tree = args.tree}) end
for _, id in ipairs(args.absorbed or {}) do absorb(id) end

if args.status == 'released' then
  retry_run(thread, run, args.reason)
elseif args.status then
  end_run(thread, run, args.status, args.reason, args.interrupts ~= nil)
else
  publish(thread, run.id)
end
return thread.head
