#!lua flags=no-writes
-- A `Page` and, after it, its batches: the first after `after` or, without that, from the newest run's start.
--#include threads

local PAGE_BYTES, PAGE_BATCHES = 1024 * 1024, 1024
-- What a gateway adds to each event. A batch of tokens grows many times over.
local ENVELOPE_BYTES = 256
-- A client that started a run and has not come to watch it this long after its end is not coming.
local AWAITED_MS = 10000

local thread = open_thread(args.tenant, args.thread_id)
if not thread or not reaches(thread) then return {'{}'} end

local batches, bytes, last = {}, 0, args.after or thread.run_from
while bytes < PAGE_BYTES and #batches < PAGE_BATCHES do
  -- Few at first and after large ones, so that a page of large batches stays small.
  local count = bytes / math.max(#batches, 1) > 8192 and 1 or math.min(#batches + 2, 64)
  local entries = redis.call('XRANGE', thread.key .. ':log', string.format('%d', last + 1), '+', 'COUNT', count)
  for _, entry in ipairs(entries) do
    local seq, batch = tonumber(string.match(entry[1], '%d+')), entry[2][2]
    batches[#batches + 1], bytes, last = batch, bytes + #batch + (seq - last) * ENVELOPE_BYTES, seq
  end
  if #entries < count then break end
end

local page = {head = thread.head, nonce = thread.nonce, generation = thread.generation, active = thread.active ~= nil}
local spliced = {}
if args.with_state then
  read_fields(thread, {'ended_seq', 'awaited', 'lifecycle'})
  local _, interrupts = pending_interrupts(thread)
  page.timestamp, page.run_id, page.agent_id, page.run_from = NOW, thread.run, thread.agent, thread.run_from
  page.values_seq, page.ended_seq = thread.values_seq, thread.ended_seq
  if thread.awaited and NOW < thread.updated + AWAITED_MS then page.awaited_ms = NOW - thread.awaited end
  spliced.checkpoint, spliced.lifecycle = current_checkpoint(thread), thread.lifecycle
  spliced.interrupts = json_array(interrupts)
end
return {json_object(page, spliced), unpack(batches)}
