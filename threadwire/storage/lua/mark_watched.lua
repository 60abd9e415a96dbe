#!lua flags=allow-oom
-- Note that the client which started the newest run has heard of it.
--#include threads

local thread = open_thread(args.tenant, args.thread_id)
if thread and thread.run == args.run_id then update(thread, {awaited = false}) end
