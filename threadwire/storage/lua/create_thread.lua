#!lua
--#include deletion

local thread = open_or_clear_thread(true)
if thread and not args.may_exist and thread.generation ~= args.generation then refuse('taken') end
return describe_thread(thread or create_thread(args.thread_id, args.generation, args.user, args.metadata, args.terms))
