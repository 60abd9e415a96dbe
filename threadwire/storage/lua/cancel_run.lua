#!lua flags=allow-oom
-- Cancel a run and, to roll it back, discard it when it has ended. One that has finished is left as it is.
--#include lifecycle

local run, thread = require_run()
if is_finished(run) then return end
if run.absorbed_by then run = open_run(args.tenant, run.absorbed_by) end
if args.action == 'rollback' then update(run, {discarded = 1}) end
if thread.active == run.id then
  cancel_active_run(thread, run, args.action, args.reason)
else
  end_queued_run(thread, run, args.reason)
end
