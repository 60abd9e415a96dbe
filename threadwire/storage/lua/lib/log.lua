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

-- The JSON of a `Batch` in protocol/events.py, up to its events. This makes those `count` the newest of the thread.
local function open_batch(thread, count, run_id, ended_runs, deletes_thread)
  local first, previous = thread.head + 1, thread.nonce
  thread.head, thread.nonce = thread.head + count, thread.fence or string.sub(NOW_MICROS, -12)
  return string.format('[%d,%d,%d,"', first, thread.head, NOW) .. thread.nonce .. '","' .. previous .. '","'
    .. thread.generation .. '",' .. (thread.owner and cjson.encode(thread.owner) or '""') .. ',"' .. (run_id or '')
    .. '",' .. (ended_runs and cjson.encode(ended_runs) or '[]') .. (deletes_thread and ',true,' or ',false,')
end

-- An entry's id is its last event's `seq`. `...` are more fields to set, each followed by its value.
local function append_batch(thread, header, batch, ...)
  local head = string.format('%d', thread.head)
  thread.written = thread.written + #batch
  redis.call('XADD', thread.key .. ':log', head .. '-0', 'b', batch)
  redis.call('HSET', thread.key,
    'head', head, 'nonce', thread.nonce, 'written', string.format('%d', thread.written), ...)
  if thread.written - thread.dropped > args.replay_bytes then trim(thread) end
  redis.call('SPUBLISH', thread.key, #batch <= INLINE_BYTES and batch or header .. 'null]')
end

local function publish(thread, run_id, ended_runs, deletes_thread)
  if not thread.events then return end
  local header = open_batch(thread, thread.emitted, run_id, ended_runs, deletes_thread)
  -- The header takes the place of the first comma.
  thread.events[1], thread.events[#thread.events + 1] = header .. '[', ']]'
  local batch = join(thread.events)
  thread.events, thread.emitted = nil, nil
  if deletes_thread then redis.call('SPUBLISH', thread.key, batch) else append_batch(thread, header, batch) end
end
