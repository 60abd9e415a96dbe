-- Opening, creating, indexing and describing a thread.
--#include json
--#include index
--#include log

local THREAD_BYTES = 1024
local THREAD_FIELDS = {
  'generation', 'owner', 'created', 'updated', 'status', 'revision', 'agent', 'run', 'checkpoint', 'bytes', 'hidden',
  'head', 'nonce', 'written', 'dropped', 'log_charge', 'mark_seq', 'mark_written', 'run_from', 'values_seq',
  'active', 'fence', 'batch', 'deadline', 'cancel', 'cancel_reason', 'base', 'base_count', 'doomed',
}

local function open_thread(tenant, id)
  local thread = read_fields(new_record('thread', tenant, id), THREAD_FIELDS)
  return thread.generation and thread or nil
end

local function open_ref(ref)
  return open_thread(string.match(ref, '^(.*)/(.*)$'))
end

local function reaches(record)
  return not args.user or record.owner == args.user
end

-- The caller's thread. Another user's is as good as missing.
local function require_thread()
  local thread = open_thread(args.tenant, args.thread_id)
  if not thread or thread.hidden or not reaches(thread) then refuse('no_thread') end
  return thread
end

local function pool_key(thread, pool)
  return thread.key .. ':' .. thread.generation .. ':' .. pool
end

local function charge_tenant(space, bytes)
  if bytes ~= 0 and redis.call('INCRBY', space .. 'bytes', bytes) == 0 then redis.call('DEL', space .. 'bytes') end
end

local function charge(thread, bytes)
  if bytes == 0 then return end
  update(thread, {bytes = thread.bytes + bytes})
  charge_tenant(thread.space, bytes)
end

local function touch(thread)
  update(thread, {updated = NOW})
  redis.call('ZADD', thread.space .. 'touched', NOW, thread.id)
end

local function set_status(thread, status)
  if thread.status ~= status then
    remove_terms(thread, {'status=' .. thread.status})
    add_terms(thread, {'status=' .. status})
    update(thread, {status = status})
  end
  touch(thread)
end

-- `field` is `terms`, for the owner and metadata, or `value_terms`.
local function replace_terms(thread, field, terms)
  local old, new = words(read_field(thread, field)), words(terms)
  remove_terms(thread, old)
  add_terms(thread, new)
  update(thread, {[field] = terms})
  charge(thread, (#new - #old) * TERM_BYTES)
end

local function replace_metadata(thread, metadata, terms)
  charge(thread, #metadata - redis.call('HSTRLEN', thread.key, 'metadata'))
  update(thread, {metadata = metadata, revision = thread.revision + 1})
  replace_terms(thread, 'terms', terms)
end

local function listed_terms(thread)
  return words(table.concat({
    'all status=' .. thread.status, read_field(thread, 'terms') or '', read_field(thread, 'value_terms') or '',
  }, ' '))
end

local function unlist(thread)
  remove_terms(thread, listed_terms(thread))
  redis.call('ZREM', thread.space .. 'touched', thread.id)
end

local function create_thread(id, generation, owner, metadata, terms)
  local thread = new_record('thread', args.tenant, id)
  local listed = words('all status=idle ' .. terms)
  local bytes = THREAD_BYTES + #metadata + #listed * TERM_BYTES
  update(thread, {
    generation = generation, owner = owner, created = NOW_MICROS, status = 'idle', metadata = metadata, terms = terms,
    revision = 0, bytes = bytes, head = 0, nonce = '', written = 0, dropped = 0, log_charge = 0, run_from = 0,
  })
  add_terms(thread, listed)
  charge_tenant(thread.space, bytes)
  touch(thread)
  return thread
end

-- Charge the tenant for the log as it stands, and see that what is in it now expires.
local function settle_log(thread)
  local size = thread.written - thread.dropped
  charge(thread, size - thread.log_charge)
  update(thread, {log_charge = size})
  if size > 0 and not thread.mark_seq then
    update(thread, {mark_seq = thread.head, mark_written = thread.written})
    schedule('expire', thread.ref, (thread.active and NOW or thread.updated) + args.replay_ms)
  end
end

-- A `Checkpoint`.
local function read_checkpoint(thread, id)
  local stored = id and redis.call('HGET', thread.key .. ':checkpoints', id)
  return stored and '["' .. id .. '",' .. stored
end

local function current_checkpoint(thread)
  return read_checkpoint(thread, thread.checkpoint)
end

-- `interrupts` holds the questions; `answers` holds, for some, the run that has taken it.
local function pending_interrupts(thread)
  local ids, records = {}, {}
  local all = redis.call('HGETALL', thread.key .. ':interrupts')
  for i = 1, #all, 2 do
    if redis.call('HEXISTS', thread.key .. ':answers', all[i]) == 0 then
      ids[#ids + 1], records[#records + 1] = all[i], all[i + 1]
    end
  end
  return ids, records
end

local function milliseconds(micros)
  return tonumber(string.sub(micros, 1, -4))
end

-- A `ThreadRecord`.
local function describe_thread(thread)
  local _, interrupts = pending_interrupts(thread)
  return json_object({
    id = thread.id, generation = thread.generation, owner = thread.owner, status = thread.status,
    created_at = milliseconds(thread.created), updated_at = thread.updated, revision = thread.revision,
    agent_id = thread.agent, run_id = thread.run, cancelling = thread.cancel ~= nil, stored_bytes = thread.bytes,
    source_run_id = not thread.run and read_field(thread, 'source_run') or nil,
    message_count = redis.call('LLEN', pool_key(thread, 'messages')),
    value_count = redis.call('LLEN', pool_key(thread, 'values')),
  }, {
    metadata = read_field(thread, 'metadata'), checkpoint = current_checkpoint(thread),
    interrupts = json_array(interrupts),
  })
end
