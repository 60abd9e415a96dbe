-- Threads and runs are hashes, read into tables. docs/architecture.md lists the keys and fields.
--#include args

local NUMERIC = {
  head = true, written = true, dropped = true, batch = true, run_from = true, values_seq = true, ended_seq = true,
  bytes = true, log_charge = true, scratch_bytes = true, mark_seq = true, mark_written = true, revision = true,
  base_count = true, deadline = true, updated = true, attempts = true, crashes = true, after_seq = true,
  not_before = true, timeout = true,
}

local function read_fields(record, fields)
  local stored = redis.call('HMGET', record.key, unpack(fields))
  for i, field in ipairs(fields) do
    local value = stored[i]
    if value then record[field] = NUMERIC[field] and tonumber(value) or value end
  end
  return record
end

local function read_field(record, field)
  return redis.call('HGET', record.key, field) or nil
end

-- A change to `false` removes the field.
local function update(record, changes)
  local set, unset = {}, {}
  for field, value in pairs(changes) do
    record[field] = value or nil
    if value then
      set[#set + 1] = field
      set[#set + 1] = value == true and 1 or value
    else
      unset[#unset + 1] = field
    end
  end
  if #set > 0 then redis.call('HSET', record.key, unpack(set)) end
  if #unset > 0 then redis.call('HDEL', record.key, unpack(unset)) end
end

local function new_record(kind, tenant, id)
  local space = PREFIX .. tenant .. ':'
  return {
    id = id, tenant = tenant, space = space, key = space .. kind .. ':' .. id,
    index = space .. kind .. 's', ref = tenant .. '/' .. id,
  }
end

-- Chores are `<kind> <tenant>/<id>`; tick.lua does them when they fall due.
local function schedule(kind, ref, due)
  redis.call('ZADD', PREFIX .. '@chores', due, kind .. ' ' .. ref)
end

local function unschedule(kind, ref)
  redis.call('ZREM', PREFIX .. '@chores', kind .. ' ' .. ref)
end
