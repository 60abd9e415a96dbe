#!lua flags=allow-oom
-- Delete a thread, hidden or not, or a run whose thread has gone.
--#include deletion

if args.kind == 'thread' then
  local thread = open_thread(args.tenant, args.id)
  if thread then delete_thread(thread) end
else
  local run = open_run(args.tenant, args.id)
  if run then remove_run(run) end
end
