#!lua flags=allow-oom
-- The path of a token: an attempt's batch that holds only events. commit.lua takes every other kind.
--#include fence

local thread = read_fields(new_record('thread', args.tenant, args.thread_id),
  {'generation', 'owner', 'fence', 'batch', 'head', 'nonce', 'written', 'dropped'})
local verdict = check_batch(thread)
if not verdict then
  accept_batch(thread)
  publish(thread, args.run_id)
end
return verdict == 'repeated' and thread.head or verdict or thread.head
