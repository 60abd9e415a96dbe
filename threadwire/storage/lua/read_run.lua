#!lua flags=no-writes
-- A run and, if asked, the checkpoint at which it ended.
--#include runs

local run, thread = require_run()
if not args.with_checkpoint then return {describe_run(run)} end
return {
  describe_run(run), thread.generation,
  run.checkpoint and redis.call('HGET', thread.key .. ':checkpoints', run.checkpoint),
}
