#!lua flags=no-writes
-- Up to `wanted` entries that begin with `under`, from `start` on. With `depth`, cut each to that many labels and
-- leap over the rest of its subtree. Answers with where to go on ('' at the end), then the entries.
--#include items

local start, stop = args.start or '[' .. args.under, '(' .. args.under .. '~'
if not args.depth then
  local entries = redis.call('ZRANGEBYLEX', NAMESPACES, start, stop, 'LIMIT', 0, args.wanted)
  table.insert(entries, 1, #entries == args.wanted and '(' .. entries[#entries] or '')
  return entries
end

local reply, head = {''}, '^[^:]*:' .. string.rep('%x*/', args.depth)
for i = 1, args.wanted do
  local entry = redis.call('ZRANGEBYLEX', NAMESPACES, start, stop, 'LIMIT', 0, 1)[1]
  if not entry then return reply end
  local cut = string.match(entry, head)
  reply[i + 1], start = cut or entry, '(' .. (cut and cut .. '~' or entry)
end
reply[1] = start
return reply
