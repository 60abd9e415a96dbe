#!lua flags=allow-oom
-- A tenant's signing secrets, newest first. `fresh` becomes the secret if there is none yet, or to `rotate`.
--#include args

local current, previous = PREFIX .. 'secret', PREFIX .. 'previous'
local old = redis.call('GET', current)
if not old or (args.rotate and old ~= args.fresh) then
  redis.call('SET', current, args.fresh)
  if old then redis.call('SET', previous, old, 'EX', args.overlap_seconds) end
end
return redis.call('MGET', current, previous)
