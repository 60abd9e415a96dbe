#!lua flags=no-writes
-- Some of a record's `parts`, from the one numbered `part` and the `cursor` within it. A small record is read whole.
-- Answers with where to go on (part 0 at the end), then for each piece its part's name, its type and its entries.
--#include parts

local REPLY_BYTES = 2 ^ 20

if redis.call('EXISTS', record.key) == 0 then refuse('missing') end
local reply, bytes, count, cursor = {0, '0'}, 0, 4, args.cursor
for number = args.part, #args.parts do
  local key = part_key(args.parts[number])
  local kind = redis.call('TYPE', key).ok
  while kind ~= 'none' do
    if bytes > REPLY_BYTES then
      reply[1], reply[2] = number, cursor
      return reply
    end
    local entries
    if number == 1 then
      -- The record's own hash is never split, since its generation names other parts.
      entries = redis.call('HGETALL', key)
    elseif kind == 'hash' then
      cursor, entries = unpack(redis.call('HSCAN', key, cursor, 'COUNT', count))
    else
      entries = redis.call('LRANGE', key, cursor, cursor + count - 1)
      cursor = #entries < count and '0' or tostring(cursor + count)
    end
    local before = bytes
    for _, entry in ipairs(entries) do bytes = bytes + #entry + 64 end
    count = bytes - before > 65536 and 4 or math.min(count * 2, 64)
    reply[#reply + 1] = {args.parts[number], kind, entries}
    if cursor == '0' then break end
  end
  cursor = '0'
end
return reply
