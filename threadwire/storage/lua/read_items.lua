#!lua flags=no-writes
-- A `StoredItem`, or nil, for each of the first `ids`: as many as make a reply of moderate size.
--#include items

local REPLY_BYTES = 2 ^ 21

local reply, size = {}, 0
for i, id in ipairs(args.ids) do
  local address, value, born, updated, expires =
    unpack(redis.call('HMGET', STORE .. 'item:' .. id, 'address', 'value', 'born', 'updated', 'expires'))
  reply[i] = address and not has_expired(expires) and join({
    string.sub(address, 1, -2), ',"created_at":', born, ',"updated_at":', updated, ',"expires_at":', expires or 'null',
    ',"value":', value, '}',
  })
  size = size + #(reply[i] or '')
  if size > REPLY_BYTES then break end
end
return reply
