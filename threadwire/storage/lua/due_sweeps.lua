#!lua flags=no-writes
-- Some of the appointments that plan_sweep.lua made and that are due.
--#include args

return redis.call('ZRANGEBYSCORE', PREFIX .. 'due', 0, NOW, 'LIMIT', 0, 100)
