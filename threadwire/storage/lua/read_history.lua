#!lua flags=no-writes
-- A thread's generation, then its checkpoints: the one asked for, or the newest that come before `before`.
--#include threads

local thread = require_thread()
local history, ids = thread.key .. ':history', {args.checkpoint_id}
if not args.checkpoint_id then
  local stop = redis.call('LLEN', history)
  if args.before then stop = redis.call('LPOS', history, args.before, 'RANK', -1) or refuse('no_checkpoint') end
  if stop > 0 and args.limit > 0 then ids = redis.call('LRANGE', history, math.max(stop - args.limit, 0), stop - 1) end
end
local reply = {thread.generation}
for i = #ids, 1, -1 do
  reply[#reply + 1] = redis.call('HGET', thread.key .. ':checkpoints', ids[i]) or refuse('no_checkpoint')
end
return reply
