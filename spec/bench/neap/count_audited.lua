-- count.lua, telling the harness when each task is ready and, if asked, what its store holds at the end.
local Count = require "count"

local Audited = { process = Count.process }

function Audited:init(context)
  Count.init(self, context)
  print "bench: task ready"
end

function Audited:close()
  if not os.getenv "BENCH_AUDIT" then return end
  local keys, total = 0, 0
  for _, count in self.counts:all() do
    keys, total = keys + 1, total + count
  end
  print(("bench: %d keys total %d"):format(keys, total))
end

return Audited
