-- The core keeps the watermarks of inputs and repartitions, and has the rule for combining them. A graph adds only
-- those of its windows.
local native = require "neap.native"

local watermark = {
  NONE = math.mininteger, -- Nothing has been seen yet, so nothing may close.
  ENDED = math.maxinteger,
  PATIENCE_MS = 60000, -- How long silence holds others back by default, and how far a clock may be ahead.
}

---Given how long a silent partition is waited for, gives the fields of the core's `neap_watermark`: the highest time,
---that less the allowance for disorder, the silence, whether real times drive it, and the furthest partition's time.
---@alias neap.streams.Read fun(idle_ms: integer): integer, integer, integer, boolean, integer

---@param run neap.streams.Run
---@param sources neap.streams.Node[] # inputs, repartitions and windows
---@return neap.streams.Read
function watermark.of(run, sources)
  local ids, reads = {}, {}
  for _, source in ipairs(sources) do
    if source.kind == "window" then
      table.insert(reads, (run.parts[source] --[[@as neap.streams.Window]]).read)
    else
      table.insert(ids, source.id)
    end
  end
  if #ids > 0 then table.insert(reads, native.watch(run.context, table.unpack(ids))) end
  if #reads == 1 then return reads[1] end
  return function(idle_ms)
    local values = {}
    for _, read in ipairs(reads) do
      table.move({ read(idle_ms) }, 1, 5, #values + 1, values)
    end
    return native.combine(run.context, idle_ms, table.unpack(values))
  end
end

---The first time after `mark` at which something downstream can close.
---@param demand neap.streams.Demand
---@param mark integer
---@return integer
function watermark.next_boundary(demand, mark)
  if mark == watermark.NONE then return mark + 1 end
  local boundary, grids = watermark.ENDED, demand.grids
  for i = 1, #grids do
    local step_ms = grids[i].step_ms
    local following = mark - (mark - grids[i].offset_ms) % step_ms + step_ms
    if following < boundary then boundary = following end
  end
  return boundary
end

---If inputs of `node` follow the clock, a function that asks for an advance when they reach a time.
---@param run neap.streams.Run
---@param node neap.streams.Node
---@param poll_ms integer # how soon to look again, if they have and something else holds the watermark
---@return fun(time: integer)?
function watermark.alarm(run, node, poll_ms)
  local idle_ms = 0
  for _, source in ipairs(node.sources) do
    idle_ms = math.max(idle_ms, (run.parts[source] --[[@as neap.streams.Input]]).idle_ms or 0)
  end
  if idle_ms == 0 then return nil end
  return function(time)
    local now_ms = native.now_ms()
    run:wake(time + idle_ms > now_ms and time + idle_ms or now_ms + poll_ms)
  end
end

return watermark
