#!lua flags=no-writes
-- Walk the rarest term's part of an index, newest first unless `ascending`, keeping what has every other term.
-- Answers with where to go on ('' at the end), then `<creation time><id>` for each match.
--#include index

-- Each candidate costs a look-up for each term.
local EXAMINED = math.min(1000, math.ceil(8000 / #args.terms))

local index = PREFIX .. args.tenant .. ':' .. args.index
local rarest, fewest
for _, term in ipairs(args.terms) do
  local count = redis.call('ZLEXCOUNT', index, before_term(term), after_term(term))
  if not fewest or count < fewest then rarest, fewest = term, count end
end
if args.count_only then return fewest end

local resume = args.after and '(' .. rarest .. '|' .. args.after
local portion = math.min(#args.terms == 1 and args.wanted or args.wanted * 4, EXAMINED)
local members
if args.ascending then
  members = redis.call('ZRANGEBYLEX', index, resume or before_term(rarest), after_term(rarest), 'LIMIT', 0, portion)
else
  members = redis.call('ZREVRANGEBYLEX', index, resume or after_term(rarest), before_term(rarest), 'LIMIT', 0, portion)
end

local reply = {''}
for i, member in ipairs(members) do
  local place, matches = string.sub(member, #rarest + 2), true
  for _, term in ipairs(args.terms) do
    matches = matches and (term == rarest or redis.call('ZSCORE', index, term .. '|' .. place))
  end
  if matches then reply[#reply + 1] = place end
  if i == portion or #reply > args.wanted then
    reply[1] = place
    break
  end
end
return reply
