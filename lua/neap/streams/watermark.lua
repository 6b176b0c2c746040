-- The core keeps the watermarks of inputs and repartitions, and has the rule for combining them. A graph adds only
-- those of the operators that hold results back.
local native = require "neap.native"

local watermark = {
  NONE = math.mininteger, -- Nothing has been seen yet, so nothing may close.
  ENDED = math.maxinteger,
  PATIENCE_MS = 60000, -- How long silence holds others back by default, and how far a clock may be ahead.
  PAUSE_MS = 1000, -- A silence has begun after this.
}

---Given how long a silent partition is waited for, gives the fields of the core's `neap_watermark`: the highest time,
---that less the allowance for disorder, the silence, whether real times drive it, and the furthest partition's time.
---@alias neap.streams.Read fun(idle_ms: integer): integer, integer, integer, boolean, integer

---@param run neap.streams.Run
---@param sources neap.streams.Node[] # inputs, repartitions and operators that hold results back
---@return neap.streams.Read
function watermark.of(run, sources)
  local ids, reads = {}, {}
  for _, source in ipairs(sources) do
    if source.holds then
      table.insert(reads, run.parts[source].read)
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

---A silent partition must not hold others back. Were they to stop waiting for it, its next backlog would be late before
---they heard of that. So it follows them instead, step by step, for as long as it finds itself silent: if they have
---moved in its silence, or it has no time of its own.
---@param run neap.streams.Run
---@param node neap.streams.Node
---@return fun(highest: integer, silent_ms: integer, real: boolean, patience_ms: integer): integer?, integer, boolean
function watermark.follower(run, node)
  local peers, stood = watermark.of(run, node.peers), {}
  return function(highest, silent_ms, real, patience_ms)
    local lowest, lowest_mark, _, are_real, furthest = peers(patience_ms)
    if furthest ~= stood.at and (silent_ms < watermark.PAUSE_MS or not stood.at) then run:set(stood, "at", furthest) end
    local follows = silent_ms >= patience_ms and furthest > highest and (are_real or not real)
      and (furthest ~= stood.at or highest == watermark.NONE)
    return follows and furthest or nil, lowest_mark == watermark.NONE and 0 or lowest - lowest_mark, are_real
  end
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
