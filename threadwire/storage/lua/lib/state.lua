-- Writing checkpoints, and the messages and values that they add to a thread's pools.
--#include threads

local CHECKPOINT_BYTES = 160

local function extend_pool(thread, pool, parts)
  local bytes = 0
  for _, part in ipairs(parts) do
    redis.call('RPUSH', pool_key(thread, pool), part)
    bytes = bytes + #part
  end
  return bytes
end

-- Note what a field held before the active run wrote it, for `roll_back`.
local function keep_for_undo(thread, part, name, old)
  redis.call('RPUSH', thread.key .. ':undo', part, name, old or '')
end

-- An empty value deletes the field. Returns the change in size.
local function put_field(key, name, value)
  local old = redis.call('HSTRLEN', key, name)
  if value == '' then redis.call('HDEL', key, name) else redis.call('HSET', key, name, value) end
  return (value == '' and 0 or #name + #value) - (old == 0 and 0 or #name + old)
end

-- Returns the change in size.
local function undo_writes(thread)
  local notes, bytes = redis.call('LRANGE', thread.key .. ':undo', 0, -1), 0
  for i = #notes - 2, 1, -3 do
    bytes = bytes + put_field(thread.key .. ':' .. notes[i], notes[i + 1], notes[i + 2])
  end
  return bytes
end

-- Takes the arguments that `StateChanges` makes. Call it before emitting the events that announce the state.
local function write_state(thread)
  local bytes = extend_pool(thread, 'messages', args.messages) + extend_pool(thread, 'values', args.values)
  for i, id in ipairs(args.checkpoint_ids) do
    -- It comes as `["<id>",0,...`, and `read_checkpoint` puts the id back.
    local checkpoint = NOW .. string.sub(args.checkpoints[i], #id + 6)
    if redis.call('HSETNX', thread.key .. ':checkpoints', id, checkpoint) == 0 then
      -- A graph saves a checkpoint again when it stops at it or goes on from it.
      local old = redis.call('HGET', thread.key .. ':checkpoints', id)
      redis.call('HSET', thread.key .. ':checkpoints', id, checkpoint)
      keep_for_undo(thread, 'checkpoints', id, old)
      bytes = bytes + #checkpoint - #old
    else
      redis.call('RPUSH', thread.key .. ':history', id)
      bytes = bytes + #checkpoint + CHECKPOINT_BYTES
    end
  end
  update(thread, {checkpoint = args.checkpoint_ids[#args.checkpoint_ids]})
  if args.value_terms then replace_terms(thread, 'value_terms', args.value_terms) end
  charge(thread, bytes)
end

local function emit_state(thread)
  local checkpoint = current_checkpoint(thread)
  if checkpoint then update(thread, {values_seq = emit_root(thread, 'values', checkpoint)}) end
end

-- Forget the active run's checkpoints and records. The pools only grow, since events in the log refer to them.
local function roll_back(thread)
  local history, checkpoints, bytes = thread.key .. ':history', thread.key .. ':checkpoints', -undo_writes(thread)
  for _ = thread.base_count + 1, redis.call('LLEN', history) do
    local id = redis.call('RPOP', history)
    bytes = bytes + redis.call('HSTRLEN', checkpoints, id) + CHECKPOINT_BYTES
    redis.call('HDEL', checkpoints, id)
  end
  charge(thread, -bytes)
  replace_terms(thread, 'value_terms', read_field(thread, 'base_terms') or '')
  update(thread, {checkpoint = thread.base or false, values_seq = false})
  if not thread.base then
    update(thread, {values_seq = emit_root(thread, 'values', '["",0,null,-1,"input"]')})
  end
end
