#!lua
-- Create or replace an item. An import gives its `born` and `updated` times.
--#include items
--#include once

if recall() then return end
check_lease()
remember(1)
local old = open_item(args.id)
if old then remove_item(old) end
if has_expired(args.expires) then return end

local item, terms = new_record('item', args.tenant, args.id), words(args.terms)
update(item, {
  address = args.address, value = args.value, terms = args.terms, paths = args.paths, expires = args.expires,
  created = NOW_MICROS, updated = args.updated or NOW,
  born = args.born or (old and not has_expired(old.expires) and old.born) or NOW,
  bytes = ITEM_BYTES + #args.address + #args.value + #args.paths * 3 + #terms * TERM_BYTES,
})
add_terms(item, terms)
count_in_namespace(args.paths, 1)
if args.expires then redis.call('ZADD', EXPIRY, args.expires, args.id) end
charge_store(item.bytes)
