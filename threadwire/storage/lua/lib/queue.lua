-- The partition's queue. A lane is an agent; its tenants take turns, and each tenant's threads go in order.
--#include records

local LEASES, WAKE = PREFIX .. '@leases', PREFIX .. '@wake'

-- A run that was on this many dying workers waits in a lane from which a worker takes one at a time.
local SUSPECT_CRASHES = 3

local function lane_of(run)
  return (run.crashes or 0) >= SUSPECT_CRASHES and run.agent .. '\0' or run.agent
end

local function turns_key(lane) return PREFIX .. '@turns:' .. lane end
local function ready_key(lane, tenant) return PREFIX .. tenant .. ':ready:' .. lane end

local function count_waiting(lane, change)
  if redis.call('HINCRBY', PREFIX .. '@depth', lane, change) == 0 then redis.call('HDEL', PREFIX .. '@depth', lane) end
end

local function make_ready(thread, run)
  local lane = lane_of(run)
  count_waiting(lane, redis.call('ZADD', ready_key(lane, thread.tenant), run.created, thread.id))
  -- Workers already know of a tenant that is waiting.
  if redis.call('ZADD', turns_key(lane), 'NX', NOW_MICROS, thread.tenant) == 1 then
    redis.call('SPUBLISH', WAKE, 'ready ' .. thread.tenant .. ' ' .. lane)
  end
end

local function unqueue(lane, tenant, thread_id)
  local ready = ready_key(lane, tenant)
  -- A delayed run is in no queue yet.
  if redis.call('ZREM', ready, thread_id) == 1 then count_waiting(lane, -1) end
  if redis.call('EXISTS', ready) == 0 then redis.call('ZREM', turns_key(lane), tenant) end
end

-- Take the active run off the queue or out of its lease.
local function withdraw(thread, run)
  if thread.fence then
    redis.call('ZREM', LEASES, thread.ref)
  else
    unqueue(lane_of(run), thread.tenant, thread.id)
    unschedule('start', thread.ref)
  end
end
