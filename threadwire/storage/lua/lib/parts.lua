-- A record of any kind is a hash, which is its part '', and further hashes and lists named after it.
--#include threads

local record = new_record(args.kind, args.tenant, args.id)

local function part_key(part)
  if part == '' then return record.key end
  if args.kind == 'thread' and (part == 'messages' or part == 'values') then
    return pool_key(read_fields(record, {'generation'}), part)
  end
  return record.key .. ':' .. part
end
