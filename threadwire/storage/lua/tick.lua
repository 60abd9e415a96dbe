#!lua flags=allow-oom
-- A worker's heartbeat in one partition: renew its leases, reclaim lapsed ones, and do the chores that are due.
-- `held` alternates thread refs and fences. Answers with a `Tick`.
--#include deletion

local PORTION = 100
local CLOCK = PREFIX .. '@clock'

local lost, cancelled, takeovers = {}, {}, 0

local function renew(ref, fence)
  local held = read_fields(new_record('thread', string.match(ref, '^(.*)/(.*)$')), {'fence', 'cancel', 'deadline'})
  if held.fence == fence and NOW > held.deadline + args.lease_ms then
    -- Its worker lives but has not stopped the run: agent code must be blocking it.
    local thread = open_ref(ref)
    end_run(thread, open_run(thread.tenant, thread.active), 'timeout', 'the run passed its deadline')
    held.fence = nil
  end
  if held.fence ~= fence then
    lost[#lost + 1] = cjson.encode({ref, fence})
    return
  end
  redis.call('ZADD', LEASES, NOW + args.lease_ms, ref)
  if held.cancel then cancelled[#cancelled + 1] = cjson.encode({ref, fence}) end
end

local function reclaim()
  local clock = redis.call('HMGET', CLOCK, 'ticked', 'grace')
  local grace = tonumber(clock[2] or 0)
  -- If no worker has been heard for a while, Redis was out of reach. Those that live get time to say so.
  if NOW - (clock[1] or 0) > args.lease_ms / 2 then grace = NOW + args.lease_ms end
  redis.call('HSET', CLOCK, 'ticked', NOW, 'grace', grace)
  if NOW < grace then return end
  for _, ref in ipairs(redis.call('ZRANGEBYSCORE', LEASES, 0, NOW, 'LIMIT', 0, PORTION)) do
    local thread = open_ref(ref)
    local run = thread and open_run(thread.tenant, thread.active)
    if run then
      -- If the next attempt lasts well beyond this one, the run is not what killed the worker.
      local lasted = math.max(redis.call('ZSCORE', LEASES, ref) - args.lease_ms - run.updated, 0)
      update(run, {trial_ms = 2 * lasted + math.ceil(args.lease_ms / 2)})
      retry_run(thread, run, 'its worker stopped answering', true)
      takeovers = takeovers + 1
    else
      -- Its tenant has been erased.
      redis.call('ZREM', LEASES, ref)
    end
  end
end

local function expire_log(thread)
  local log = thread.key .. ':log'
  if not thread.active and thread.updated + args.replay_ms <= NOW then
    redis.call('UNLINK', log)
    update(thread, {dropped = thread.written})
  else
    redis.call('XTRIM', log, 'MINID', thread.mark_seq + 1)
    update(thread, {dropped = math.max(thread.dropped, thread.mark_written)})
  end
  update(thread, {mark_seq = false, mark_written = false})
  settle_log(thread)
end

local function do_chore(kind, tenant, name)
  if kind == 'purge' then return purge_runs(tenant, name) end
  if kind == 'forget' then
    local run = open_run(tenant, name)
    return run and remove_run(run)
  end
  local thread = open_thread(tenant, name)
  if not thread then return end
  if kind == 'expire' then
    expire_log(thread)
  elseif kind == 'delete' then
    delete_thread(thread)
  elseif kind == 'start' then
    make_ready(thread, open_run(tenant, thread.active))
  end
end

for i = 1, #args.held, 2 do renew(args.held[i], args.held[i + 1]) end
if redis.call('EXISTS', LEASES) == 1 then reclaim() end

local chores_left = PORTION
while chores_left > 0 do
  local chore = redis.call('ZRANGEBYSCORE', PREFIX .. '@chores', 0, NOW, 'LIMIT', 0, 1)[1]
  if not chore then break end
  redis.call('ZREM', PREFIX .. '@chores', chore)
  local kind, tenant, name = string.match(chore, '^(%S+) (.*)/(.*)$')
  do_chore(kind, tenant, name)
  chores_left = chores_left - (kind == 'purge' and PORTION / 2 or 1)
end

local waiting = {}
for _, lane in ipairs(redis.call('HKEYS', PREFIX .. '@depth')) do
  for _, tenant in ipairs(redis.call('ZRANGE', turns_key(lane), 0, PORTION - 1)) do
    waiting[#waiting + 1] = cjson.encode({lane, tenant})
  end
end
local webhooks = redis.call('ZCOUNT', WEBHOOKS, 0, NOW)
return json_object({takeovers = takeovers, unfinished = chores_left <= 0 or takeovers == PORTION, webhooks = webhooks},
  {lost = json_array(lost), cancelled = json_array(cancelled), waiting = json_array(waiting)})
