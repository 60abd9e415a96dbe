#!lua flags=no-writes
-- A thread's generation and the checkpoint asked for. Or else how many checkpoints are older than those that follow,
-- which are the newest before `before`: up to `limit`, and as many as make a reply of moderate size.
--#include threads

local REPLY_BYTES, REPLY_CHECKPOINTS = 2 ^ 20, 500

local thread = require_thread()

local function require_checkpoint(id)
  return read_checkpoint(thread, id) or refuse('no_checkpoint')
end

if args.checkpoint_id then return {thread.generation, require_checkpoint(args.checkpoint_id)} end

local history = thread.key .. ':history'
local stop = redis.call('LLEN', history)
if args.before then stop = redis.call('LPOS', history, args.before, 'RANK', -1) or refuse('no_checkpoint') end
local start = math.max(stop - math.min(args.limit, REPLY_CHECKPOINTS), 0)
local ids = start < stop and redis.call('LRANGE', history, start, stop - 1) or {}
local checkpoints, size = {}, 0
while #ids > 0 and size < REPLY_BYTES do
  checkpoints[#checkpoints + 1] = require_checkpoint(table.remove(ids))
  size = size + #checkpoints[#checkpoints]
end
return {stop - #checkpoints, unpack(checkpoints)}
