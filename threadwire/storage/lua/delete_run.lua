#!lua flags=allow-oom
--#include once
--#include runs

if recall() then return end
local run = require_run()
if not is_finished(run) then refuse('busy') end
remove_run(run)
remember(1)
