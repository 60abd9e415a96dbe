#!lua flags=allow-oom
-- Remove some of the items that have expired, or some of `everything`. Answers 1 if it may have left any.
--#include items

local PORTION, WORK = 100, 2000

local found
if args.everything then
  found = redis.call('ZRANGEBYLEX', STORE .. 'items', before_term('all'), after_term('all'), 'LIMIT', 0, PORTION)
else
  found = redis.call('ZRANGEBYSCORE', EXPIRY, 0, NOW, 'LIMIT', 0, PORTION)
end
local work = 0
for _, member in ipairs(found) do
  if work > WORK then return 1 end
  work = work + remove_item(open_item(string.sub(member, -36)))
end
return #found == PORTION
