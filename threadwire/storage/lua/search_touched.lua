#!lua flags=no-writes
-- Some of the threads that have every term, for ordering by last use. A search goes on from the rank `from`.
-- Answers with the rank to go on from (0 at the end), then each match's time and id.
--#include index

-- Each candidate costs a look-up for each term.
local EXAMINED = math.min(1000, math.ceil(8000 / #args.terms))

local space = PREFIX .. args.tenant .. ':'
local index, touched = space .. 'threads', space .. 'touched'
local rarest, fewest
for _, term in ipairs(args.terms) do
  local count = redis.call('ZLEXCOUNT', index, before_term(term), after_term(term))
  if not fewest or count < fewest then rarest, fewest = term, count end
end

local reply = {0}
local function keep_if_matching(place)
  for _, term in ipairs(args.terms) do
    if not redis.call('ZSCORE', index, term .. '|' .. place) then return end
  end
  local id = string.sub(place, -36)
  reply[#reply + 1] = {tonumber(redis.call('ZSCORE', touched, id)), id}
end

-- A few matches among many threads are quicker to find through the index, all at once.
if args.from == 0 and fewest <= EXAMINED and fewest * 4 < redis.call('ZCARD', touched) then
  for _, member in ipairs(redis.call('ZRANGEBYLEX', index, before_term(rarest), after_term(rarest))) do
    keep_if_matching(string.sub(member, #rarest + 2))
  end
  return reply
end

local portion = math.min(args.wanted + args.from, EXAMINED)
local ids = redis.call(args.ascending and 'ZRANGE' or 'ZREVRANGE', touched, args.from, args.from + portion - 1)
for _, id in ipairs(ids) do keep_if_matching(redis.call('HGET', space .. 'thread:' .. id, 'created') .. id) end
if #ids == portion then reply[1] = args.from + portion end
return reply
