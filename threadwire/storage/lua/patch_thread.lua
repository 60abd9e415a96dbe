#!lua
-- Replace a thread's metadata, add a checkpoint, or both, provided that it is still as the caller read it.
--#include state

local thread = require_thread()
if args.checkpoints and redis.call('HEXISTS', thread.key .. ':checkpoints', args.checkpoint_ids[1]) == 1 then
  return describe_thread(thread)
end
if args.metadata and not args.checkpoints and thread.revision == args.revision + 1
    and read_field(thread, 'metadata') == args.metadata then
  return describe_thread(thread)
end
if thread.generation ~= args.generation or (args.metadata and thread.revision ~= args.revision) then refuse('changed') end
if args.checkpoints then
  if thread.active then refuse('busy') end
  if thread.checkpoint ~= args.current_checkpoint
      or redis.call('LLEN', pool_key(thread, 'messages')) ~= args.message_count
      or redis.call('LLEN', pool_key(thread, 'values')) ~= args.value_count then
    refuse('changed')
  end
end

touch(thread)
if args.metadata then replace_metadata(thread, args.metadata, args.terms) end
if args.checkpoints then
  write_state(thread)
  update(thread, {values_seq = emit(thread, args.events, args.event_count)})
  -- The questions were asked of a state that a branch has left behind.
  if args.branches then
    redis.call('DEL', thread.key .. ':interrupts')
    set_status(thread, 'idle')
  end
  publish(thread)
  settle_log(thread)
end
return describe_thread(thread)
