-- The shard's key prefix, and the named arguments that scripts.py packed.
local PREFIX = KEYS[1]
local args = cjson.decode(ARGV[1])
do
  local position, layout = 2, args._layout
  for i = 1, #layout, 2 do
    local name, count = layout[i], layout[i + 1]
    if count < 0 then
      args[name], position = ARGV[position], position + 1
    else
      local blobs = {}
      for j = 1, count do blobs[j] = ARGV[position + j - 1] end
      args[name], position = blobs, position + count
    end
  end
end

local clock = redis.call('TIME')
local NOW = clock[1] * 1000 + math.floor(clock[2] / 1000)
local NOW_MICROS = clock[1] .. string.format('%06d', clock[2])

-- Lua has no rollback: refuse only before the first write.
local function refuse(code)
  error(redis.error_reply('REFUSED ' .. code))
end
