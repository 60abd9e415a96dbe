#!lua flags=allow-oom
-- Lease up to `limit` of a tenant's runs from a worker's lanes. Answers whether more are waiting, then the claims.
--#include once
--#include lifecycle

local REPLY_BYTES = 4 * 1024 * 1024

-- The runs that `run` displaced, and those that they did, each once and in the order sent.
local function carried_specs(run)
  local runs, seen, specs = {run}, {}, {}
  for _, later in ipairs(runs) do
    for _, id in ipairs(words(later.carried)) do
      local earlier = not seen[id] and open_run(run.tenant, id)
      seen[id] = true
      if earlier and not earlier.entered and not earlier.quiet then runs[#runs + 1] = earlier end
    end
  end
  table.remove(runs, 1)
  table.sort(runs, function(one, other) return one.created < other.created end)
  for i, earlier in ipairs(runs) do specs[i] = read_field(earlier, 'spec') end
  return specs
end

-- A `Claim`.
local function describe_claim(thread, run)
  return json_object({
    tenant = thread.tenant, fence = thread.fence, head = thread.head, remaining_ms = thread.deadline - NOW,
    suspect = lane_of(run) ~= run.agent, entered = run.entered ~= nil, waited_ms = NOW - milliseconds(run.created),
    lease_ms = args.lease_ms, trial_ms = run.crashes and tonumber(read_field(run, 'trial_ms')),
  }, {
    thread = describe_thread(thread), run = describe_run(run), carried = json_array(carried_specs(run)),
    interrupts = json_array(redis.call('HVALS', thread.key .. ':interrupts')),
  })
end

local function lease(thread, run)
  if redis.call('EXISTS', LEASES) == 0 then redis.call('HSET', PREFIX .. '@clock', 'ticked', NOW) end
  redis.call('ZADD', LEASES, NOW + args.lease_ms, thread.ref)
  update(thread, {fence = args.once, batch = 0, deadline = thread.deadline or NOW + (run.timeout or args.timeout_ms)})
  update(run, {status = 'running', attempts = (run.attempts or 0) + 1, updated = NOW})
  if run.attempts > 1 or run.quiet then return end
  if not run.resumes and redis.call('UNLINK', thread.key .. ':scratch') == 1 then
    charge(thread, -tonumber(read_field(thread, 'scratch_bytes') or 0))
    update(thread, {scratch_bytes = false})
  end
  emit_lifecycle(thread, run, 'running')
  publish(thread, run.id)
end

-- The lane in which the tenant's turn has been longest in coming.
local function next_lane()
  local best, best_since
  for _, lane in ipairs(args.lanes) do
    local since = tonumber(redis.call('ZSCORE', turns_key(lane), args.tenant))
    if since and (not best or since < best_since) then best, best_since = lane, since end
  end
  return best
end

local reply = {1}
local earlier = recall()
if earlier then
  for _, ref in ipairs(words(earlier)) do
    local thread = open_ref(ref)
    if thread and thread.fence == args.once then
      reply[#reply + 1] = describe_claim(thread, open_run(thread.tenant, thread.active))
    end
  end
  return reply
end

local refs, bytes = {}, 0
local tenant, lane = args.tenant, next_lane()
while lane and #refs < args.limit and bytes < REPLY_BYTES do
  local id = redis.call('ZRANGE', ready_key(lane, tenant), 0, 0)[1] or ''
  local thread = open_thread(tenant, id)
  local run = thread and open_run(tenant, thread.active)
  redis.call('ZADD', turns_key(lane), NOW_MICROS + #refs, tenant)
  unqueue(lane, tenant, id)
  -- A run that was accepted while its tenant was being erased is gone, and must not block the lane.
  if run then
    lease(thread, run)
    refs[#refs + 1], reply[#reply + 1] = thread.ref, describe_claim(thread, run)
    bytes = bytes + #reply[#reply]
  end
  lane = next_lane()
end
if #refs > 0 then remember(table.concat(refs, ' ')) end
reply[1] = lane and 1 or 0
return reply
