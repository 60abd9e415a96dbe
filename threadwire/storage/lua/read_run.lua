#!lua flags=no-writes
-- A run or, if asked, its thread's id and generation and the checkpoint at which it ended.
--#include runs

local run, thread = require_run()
if not args.with_checkpoint then return {describe_run(run)} end
return {thread.id, thread.generation, read_checkpoint(thread, run.checkpoint)}
