-- Whether an attempt's batch may be written.
--#include log

-- The answer for a batch that must not be, or nil. 'rewound' means that a failover lost earlier batches.
local function check_batch(thread)
  if thread.generation ~= args.generation then return 'fenced' end
  if thread.head < args.acknowledged_seq then return 'rewound' end
  if thread.fence ~= args.fence then return 'fenced' end
  -- A copy that was held up on a connection since abandoned may arrive after later batches.
  if args.batch <= thread.batch then return 'repeated' end
  if args.batch ~= thread.batch + 1 then return 'rewound' end
end

local function accept_batch(thread)
  thread.batch = args.batch
  if args.closers then update(thread, {closers = args.closers}) end
  if args.events then emit(thread, args.events, args.event_count) else update(thread, {batch = args.batch}) end
end
