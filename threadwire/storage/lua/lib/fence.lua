-- Whether an attempt's batch may be written.
--#include log

-- The answer for a batch that must not be, or nil. 'rewound' means that a failover lost earlier batches.
local function check_batch(thread, generation, fence, number, acknowledged_seq)
  if thread.generation ~= generation then return 'fenced' end
  if thread.head < acknowledged_seq then return 'rewound' end
  if thread.fence ~= fence then return 'fenced' end
  -- A copy that was held up on a connection since abandoned may arrive after later batches.
  if number <= thread.batch then return 'repeated' end
  if number ~= thread.batch + 1 then return 'rewound' end
end
