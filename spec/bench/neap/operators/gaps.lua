-- A filter that passes everything. In the second task, which gets no input, it keeps a 1 ms timer going, and at the end
-- tells the harness the longest gap between two ticks.
local neap = require "neap"

local Gaps = {}
Gaps.__index = Gaps

-- In ms: the time, the same less what this thread has spent waiting for a core, and its CPU time.
local function read_clocks()
  local file <close> = assert(io.open "/proc/thread-self/schedstat")
  local running_ns, waiting_ns = file:read("n", "n")
  local now_ms = neap.now_ms()
  return { now_ms, now_ms - waiting_ns / 1e6, running_ns / 1e6 }
end

function Gaps:init(context)
  if context.task.model.changelog_partition ~= 1 then return end
  self.longest, self.last = { 0, 0, 0 }, read_clocks()
  local function tick()
    self:note_gap()
    context.task.scheduler:schedule("tick", neap.now_ms() + 1, tick)
  end
  tick()
  print "bench: task ready"
end

function Gaps:note_gap()
  local clocks = read_clocks()
  for i, ms in ipairs(clocks) do
    self.longest[i] = math.max(self.longest[i], ms - self.last[i])
  end
  self.last = clocks
end

function Gaps:apply() return true end

function Gaps:close()
  if not self.longest then return end
  self:note_gap() -- A timer that has stopped firing must not pass for a loop that never stalls.
  print(("bench: longest gaps %.1f %.1f %.1f"):format(table.unpack(self.longest)))
end

return function() return setmetatable({}, Gaps) end
