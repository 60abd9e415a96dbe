-- A tenant's store. An item is a hash, listed in a search index, in its namespace's count and, if it has a TTL, by expiry.
--#include json
--#include index
--#include records

local ITEM_BYTES = 512
local STORE = PREFIX .. args.tenant .. ':'
local NAMESPACES, SIZES, EXPIRY = STORE .. 'namespaces', STORE .. 'sizes', STORE .. 'expiry'

-- `created` is what the index orders by, which for an item is its last write.
local function open_item(id)
  local item = read_fields(new_record('item', args.tenant, id), {'created', 'born', 'expires', 'bytes', 'terms', 'paths'})
  return item.created and item or nil
end

local function has_expired(expires)
  return expires and tonumber(expires) <= NOW
end

-- A run's write holds only until its lease may have passed to another worker.
local function check_lease()
  if has_expired(args.leased_until) then refuse('late') end
end

local function charge_store(bytes)
  if redis.call('INCRBY', STORE .. 'bytes', bytes) == 0 then redis.call('DEL', STORE .. 'bytes') end
end

-- `paths` are a namespace's entries in NAMESPACES, which it has for as long as it holds an item.
local function count_in_namespace(paths, change)
  local entries = words(paths)
  local size = redis.call('HINCRBY', SIZES, entries[1], change)
  if size == 0 then
    redis.call('HDEL', SIZES, entries[1])
    redis.call('ZREM', NAMESPACES, unpack(entries))
  elseif size == 1 then
    for _, entry in ipairs(entries) do redis.call('ZADD', NAMESPACES, 0, entry) end
  end
end

-- Returns how much work it was, in index entries.
local function remove_item(item)
  local terms = words(item.terms)
  remove_terms(item, terms)
  count_in_namespace(item.paths, -1)
  if item.expires then redis.call('ZREM', EXPIRY, item.id) end
  charge_store(-item.bytes)
  redis.call('UNLINK', item.key)
  return #terms + 10
end
