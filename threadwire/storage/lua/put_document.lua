#!lua
-- Create a document or, if it still has the stamp that the caller read, replace it.
--#include documents

local DOCUMENT_BYTES = 512

local document = open_document()
if document.stamp == args.stamp then return end
if document.stamp ~= args.read_stamp then refuse('changed') end
if document.stamp and not reaches(document) then refuse('not_owner') end

local old_terms, terms = words(read_field(document, 'terms')), words(args.terms)
local bytes = #args.body - redis.call('HSTRLEN', document.key, 'body') + (#terms - #old_terms) * TERM_BYTES
if not document.stamp then
  update(document, {created = NOW_MICROS, bytes = 0, owner = args.owner})
  bytes = bytes + DOCUMENT_BYTES
end
if args.version then
  redis.call('RPUSH', document.key .. ':versions', args.version)
  bytes = bytes + #args.version
end
remove_terms(document, old_terms)
add_terms(document, terms)
update(document, {stamp = args.stamp, body = args.body, terms = args.terms, shared = args.shared or false})
charge(document, bytes)
if args.due_at then
  redis.call('ZADD', CRONS, args.due_at, document.ref)
elseif args.kind == 'cron' then
  redis.call('ZREM', CRONS, document.ref)
end
