-- For a step that would answer differently the second time: remember the answer, in case the reply is lost.
--#include args

local ONCE_KEY = PREFIX .. '@once:' .. args.once

local function recall()
  return redis.call('GET', ONCE_KEY)
end

local function remember(answer)
  redis.call('SET', ONCE_KEY, answer, 'EX', 60)
end
