#!lua flags=allow-oom
-- The path of a token: many attempts' batches that hold only events. Answers with each log's head or, where anything is
-- out of the ordinary, with nil, and that batch then goes to commit.lua.
--#include fence

local function append(key, generation, fence, run_id, number, acknowledged_seq, event_count, events)
  local stored = redis.call('HMGET', key, 'generation', 'fence', 'batch', 'head', 'nonce', 'written', 'dropped', 'owner')
  local thread = {
    key = key, generation = stored[1], fence = stored[2], batch = tonumber(stored[3]), head = tonumber(stored[4]),
    nonce = stored[5], written = tonumber(stored[6]), dropped = tonumber(stored[7]), owner = stored[8],
  }
  if check_batch(thread, generation, fence, tonumber(number), tonumber(acknowledged_seq)) then return false end
  local header = open_batch(thread, event_count, run_id)
  append_batch(thread, header, header .. '[' .. events .. ']]', 'batch', number)
  return thread.head
end

local heads = {}
for i = 1, #args.appends, 8 do
  local succeeded, head = pcall(append, unpack(args.appends, i, i + 7))
  heads[#heads + 1] = succeeded and head
end
return heads
