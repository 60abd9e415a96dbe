-- A thread's event log: `emit` gathers events, `publish` numbers, appends and announces them as one batch.
--#include json
--#include records

local INLINE_BYTES = 65536

local function emit(thread, events, count)
  local parts = thread.events or {}
  parts[#parts + 1], parts[#parts + 2] = ',', events
  thread.events = parts
  thread.emitted = (thread.emitted or 0) + (count or 1)
  return thread.head + thread.emitted
end

local function emit_root(thread, channel, data)
  return emit(thread, '["' .. channel .. '",[],' .. data .. ']')
end

local function emit_notice(thread, name, payload)
  name = 'threadwire.' .. name
  emit_root(thread, 'custom:' .. name, cjson.encode({name = name, payload = payload}))
end

-- Drop the oldest batches, never the newest, until a tenth of the allowance is free.
local function trim(thread)
  local log, dropped = thread.key .. ':log', thread.dropped
  local from, last = '-', nil
  for _ = 1, 512 do
    local entry = redis.call('XRANGE', log, from, thread.head - 1, 'COUNT', 1)[1]
    if not entry then break end
    from, last = '(' .. entry[1], entry[1]
    dropped = dropped + #entry[2][2]
    if thread.written - dropped <= args.replay_bytes * 0.9 then break end
  end
  if last then
    redis.call('XTRIM', log, 'MINID', string.match(last, '%d+') + 1)
    update(thread, {dropped = dropped})
  end
end

-- The layout is that of `Batch` in protocol/events.py. An entry's id is its last event's `seq`.
local function publish(thread, run_id, ended_runs, deletes_thread)
  if not thread.events then return end
  local nonce, last = thread.fence or string.sub(NOW_MICROS, -12), thread.head + thread.emitted
  local header = string.format('[%d,%d,%d,"%s","%s","%s",%s,"%s",%s,%s,',
    thread.head + 1, last, NOW, nonce, thread.nonce, thread.generation,
    thread.owner and cjson.encode(thread.owner) or '""', run_id or '',
    ended_runs and cjson.encode(ended_runs) or '[]', deletes_thread and 'true' or 'false')
  -- The header takes the place of the first comma.
  thread.events[1], thread.events[#thread.events + 1] = header .. '[', ']]'
  local batch = join(thread.events)
  thread.events, thread.emitted = nil, nil
  if not deletes_thread then
    redis.call('XADD', thread.key .. ':log', last .. '-0', 'b', batch)
    update(thread, {head = last, nonce = nonce, written = thread.written + #batch, batch = thread.batch})
    if thread.written - thread.dropped > args.replay_bytes then trim(thread) end
  end
  redis.call('SPUBLISH', thread.key, (#batch <= INLINE_BYTES or deletes_thread) and batch or header .. 'null]')
end
