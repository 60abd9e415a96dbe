-- A search index is one sorted set, ordered by its members: `<term>|<creation time><id>`.
--#include args

local function change_terms(command, record, terms)
  for first = 1, #terms, 1000 do
    local members = {}
    for i = first, math.min(first + 999, #terms) do
      if command == 'ZADD' then members[#members + 1] = 0 end
      members[#members + 1] = terms[i] .. '|' .. record.created .. record.id
    end
    redis.call(command, record.index, unpack(members))
  end
end

local function add_terms(record, terms) change_terms('ZADD', record, terms) end
local function remove_terms(record, terms) change_terms('ZREM', record, terms) end

-- What a term costs in memory, for the tenant's quota.
local TERM_BYTES = 160

local function after_term(term) return '(' .. term .. '}' end
local function before_term(term) return '[' .. term .. '|' end
