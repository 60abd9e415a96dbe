#!lua flags=allow-oom
-- Join, or stay in, the line of a tenant's runs that are being started. Answers with how many are ahead.
-- A place that is not given up within `lasts_ms` lapses.
--#include args

local line = PREFIX .. 'starting'
redis.call('ZREMRANGEBYSCORE', line, 0, NOW_MICROS - args.lasts_ms * 1000)
if redis.call('ZADD', line, 'NX', NOW_MICROS, args.place) == 1 then redis.call('PEXPIRE', line, args.lasts_ms) end
return redis.call('ZRANK', line, args.place)
