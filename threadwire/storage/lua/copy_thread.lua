#!lua
-- Copy a thread's state and history, but not its runs or events, to an id in the same partition.
--#include threads

local copy = open_thread(args.tenant, args.copy_id)
if copy then return describe_thread(copy) end
local source = require_thread()
if args.checkpoint_id and redis.call('HEXISTS', source.key .. ':checkpoints', args.checkpoint_id) == 0 then
  refuse('no_checkpoint')
end

-- It keeps the generation, which names the pools that its checkpoints refer to.
copy = create_thread(args.copy_id, source.generation, source.owner, read_field(source, 'metadata'), read_field(source, 'terms'))
local parts = {'history', 'checkpoints', 'records', source.generation .. ':messages', source.generation .. ':values'}
if not args.checkpoint_id and source.status == 'interrupted' then
  parts[#parts + 1] = 'scratch'
  -- The questions keep their order, but were all asked before the start of the copy's own log.
  local ids, interrupts = pending_interrupts(source)
  for i, id in ipairs(ids) do
    local seq, rest = string.match(interrupts[i], '^{"seq":(%-?%d+),(.*)$')
    redis.call('HSET', copy.key .. ':interrupts', id, with_field('{' .. rest, 'seq', seq - source.head))
  end
  update(copy, {scratch_bytes = read_field(source, 'scratch_bytes')})
  set_status(copy, 'interrupted')
end
for _, part in ipairs(parts) do redis.call('COPY', source.key .. ':' .. part, copy.key .. ':' .. part) end
update(copy, {
  agent = source.agent, checkpoint = args.checkpoint_id or source.checkpoint,
  source_run = source.run or read_field(source, 'source_run'),
})
replace_terms(copy, 'value_terms', args.value_terms or read_field(source, 'value_terms') or '')
charge(copy, source.bytes - source.log_charge - copy.bytes)
return describe_thread(copy)
