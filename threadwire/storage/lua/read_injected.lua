#!lua flags=no-writes
-- The queued runs whose input the active run may take, up to the first that has to wait its turn.
--#include runs

local thread, found = open_thread(args.tenant, args.thread_id), {}
if not thread or thread.fence ~= args.fence then return found end
for _, id in ipairs(redis.call('LRANGE', thread.key .. ':queue', 0, 99)) do
  local run = open_run(args.tenant, id)
  if not run.inject or run.agent ~= thread.agent then break end
  found[#found + 1] = describe_run(run)
end
return found
