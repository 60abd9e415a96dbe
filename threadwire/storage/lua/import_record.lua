#!lua
-- Write some of an exported record. `pieces` are {part, entry count, a list's length so far or -1 for a hash}.
-- With the `last` of them the record is listed and charged for, and whatever was under way at the export is ended.
--#include parts
--#include runs

read_fields(record, {'created'})
if record.created and redis.call('ZSCORE', record.index, 'all|' .. record.created .. record.id) then return end

local position = 1
for _, piece in ipairs(args.pieces) do
  local key, count, offset = part_key(piece[1]), piece[2], piece[3]
  if offset < 0 or redis.call('LLEN', key) == offset then
    for first = position, position + count - 1, 1000 do
      redis.call(offset < 0 and 'HSET' or 'RPUSH', key, unpack(args.entries, first, math.min(first + 999, position + count - 1)))
    end
  end
  position = position + count
end
if not args.last then return end

local function adopt_thread(thread)
  if thread.active then
    update(thread, {
      status = redis.call('EXISTS', thread.key .. ':interrupts') == 1 and 'interrupted' or 'idle', ended_seq = thread.head,
      lifecycle = cjson.encode({event = 'interrupted', graphName = thread.agent}),
    })
  end
  -- The event log is not exported, so the thread is as it would be once that has expired.
  update(thread, {
    bytes = thread.bytes - thread.log_charge, log_charge = 0, dropped = thread.written, mark_seq = false,
    mark_written = false, active = false, fence = false, batch = false, closers = false, deadline = false,
    cancel = false, cancel_reason = false, base = false, base_count = false, base_terms = false, doomed = false,
    hidden = false, awaited = false,
  })
  add_terms(thread, listed_terms(thread))
  redis.call('ZADD', thread.space .. 'touched', thread.updated, thread.id)
  charge_tenant(thread.space, thread.bytes)
end

local function adopt_run(run)
  local thread = open_thread(args.tenant, run.thread)
  if not thread or thread.generation ~= run.generation then return redis.call('UNLINK', run.key) end
  if not is_finished(run) then
    update(run, {
      status = 'interrupted', reason = 'its tenant was exported before it finished', ended_seq = thread.head,
      checkpoint = thread.checkpoint or false,
    })
  end
  local terms = run_terms(run, read_field(run, 'terms'))
  add_terms(run, terms)
  charge_tenant(run.space, run_bytes(run, terms))
end

if args.kind == 'thread' then return adopt_thread(open_thread(args.tenant, args.id)) end
if args.kind == 'run' then return adopt_run(open_run(args.tenant, args.id)) end
read_fields(record, {'created', 'bytes', 'terms'})
add_terms(record, words(record.terms))
charge_tenant(record.space, record.bytes)
if args.due_at then redis.call('ZADD', PREFIX .. '@crons', args.due_at, record.ref) end
