#!lua flags=allow-oom
--#include once
--#include documents

if recall() then return end
local document = open_document()
if not document.stamp or not (reaches(document) or document.shared) then refuse('missing') end
if not reaches(document) then refuse('not_owner') end
remove_terms(document, words(read_field(document, 'terms')))
charge_tenant(document.space, -document.bytes)
redis.call('UNLINK', document.key, document.key .. ':versions')
if args.kind == 'cron' then redis.call('ZREM', CRONS, document.ref) end
remember(1)
