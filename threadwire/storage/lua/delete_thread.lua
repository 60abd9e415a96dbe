#!lua flags=allow-oom
-- With `idle_since`, only a thread that nothing has touched after that time.
--#include once
--#include deletion

if recall() then return end
local thread = require_thread()
if args.idle_since and (thread.active or thread.updated > args.idle_since) then refuse('busy') end
delete_thread(thread)
remember(1)
