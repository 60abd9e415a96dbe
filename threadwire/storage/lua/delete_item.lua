#!lua flags=allow-oom
-- Answers 1 if there was such an item.
--#include items
--#include once

if recall() then return 1 end
check_lease()
local item = open_item(args.id)
if not item then return 0 end
remove_item(item)
if has_expired(item.expires) then return 0 end
remember(1)
return 1
