-- Opening, indexing, describing and removing a run.
--#include threads

local RUN_BYTES = 1024
local RUN_FIELDS = {
  'thread', 'generation', 'owner', 'agent', 'status', 'created', 'updated', 'attempts', 'crashes', 'after_seq',
  'ended_seq', 'checkpoint', 'reason', 'timeout', 'not_before', 'resumes', 'inject', 'quiet', 'awaited', 'webhook',
  'ephemeral', 'carried', 'entered', 'absorbed', 'absorbed_by', 'discarded', 'webhook_outcome',
}

local function open_run(tenant, id)
  local run = read_fields(new_record('run', tenant, id), RUN_FIELDS)
  return run.thread and run or nil
end

-- A deleted thread's runs are hidden at once and purged later.
local function find_run(id)
  local run = open_run(args.tenant, id)
  local thread = run and open_thread(args.tenant, run.thread)
  if thread and thread.generation == run.generation and reaches(run) then return run, thread end
end

local function require_run()
  local run, thread = find_run(args.run_id)
  if not run then refuse('no_run') end
  return run, thread
end

local function is_finished(run)
  return run.status ~= 'pending' and run.status ~= 'running'
end

-- A running run is still indexed as pending, which saves two writes while its first token is awaited.
local function run_terms(run, terms)
  local own = 'thread=' .. run.thread .. '.' .. run.generation
  if run.quiet then return {own} end
  return words('all status=' .. (is_finished(run) and run.status or 'pending') .. ' ' .. own .. ' ' .. terms)
end

local function run_bytes(run, terms)
  return RUN_BYTES + redis.call('HSTRLEN', run.key, 'spec') + #terms * TERM_BYTES
end

local function remove_run(run)
  local terms = run_terms(run, read_field(run, 'terms'))
  charge_tenant(run.space, -run_bytes(run, terms))
  remove_terms(run, terms)
  redis.call('UNLINK', run.key)
end

-- Leave a run as a quiet one is: in no listing, but readable for a while by those who are waiting for it.
local function unlist_run(run)
  local terms = run_terms(run, read_field(run, 'terms'))
  remove_terms(run, terms)
  update(run, {quiet = 1})
  add_terms(run, run_terms(run))
  charge_tenant(run.space, (1 - #terms) * TERM_BYTES)
end

-- A `RunRecord`, less its spec where the caller has that already.
local function describe_run(run, spec)
  local retries = read_field(run, 'retries')
  return json_object({
    id = run.id, thread_id = run.thread, status = run.status, created_at = milliseconds(run.created),
    updated_at = run.updated, attempts = run.attempts, reason = run.reason, after_seq = run.after_seq,
    ended_seq = run.ended_seq, checkpoint_id = run.checkpoint, absorbed_by = run.absorbed_by,
    discarded = run.discarded and is_finished(run), webhook_outcome = run.webhook_outcome,
  }, {spec = spec or read_field(run, 'spec'), retries = retries, tree = read_field(run, 'tree')})
end

local function count_usage(space, amounts)
  local key = space .. 'usage:' .. math.floor(NOW / 86400000)
  for name, amount in pairs(amounts) do redis.call('HINCRBY', key, name, amount) end
  redis.call('EXPIRE', key, 400 * 86400, 'NX')
end
