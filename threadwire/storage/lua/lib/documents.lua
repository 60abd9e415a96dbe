-- A document, such as an assistant or a cron, is JSON that belongs to a tenant or one of its users.
--#include threads

local CRONS = PREFIX .. '@crons'

local function open_document()
  return read_fields(new_record(args.kind, args.tenant, args.id), {'stamp', 'owner', 'shared', 'created', 'bytes'})
end
