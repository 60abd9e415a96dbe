#!lua flags=allow-oom
-- The format version and number of partitions, recorded by whichever process starts first.
--#include args

local key = PREFIX .. 'record'
if redis.call('EXISTS', key) == 0 then redis.call('HSET', key, 'version', args.version, 'partitions', args.partitions) end
return redis.call('HMGET', key, 'version', 'partitions')
