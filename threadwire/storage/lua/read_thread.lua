#!lua flags=no-writes
--#include threads

return describe_thread(require_thread())
