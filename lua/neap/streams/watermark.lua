-- A watermark is an integer: an event time, or one of three values that order so that the minimum of several
-- watermarks is always the right one for an operator downstream of them all.
local watermark = {
  NONE = math.mininteger, -- Nothing has been seen yet, so nothing may close.
  IDLE = math.maxinteger - 1, -- Silent for as long as the reader is willing to wait.
  ENDED = math.maxinteger,
}

---Gives a watermark to a reader that stops waiting after `idle_ms` of silence, or never if that is 0.
---@alias neap.streams.Read fun(idle_ms: integer): integer

---@param run neap.streams.Run
---@param node neap.streams.Node
---@return neap.streams.Read # the lowest watermark of all that is upstream of the node
function watermark.upstream(run, node)
  local reads = {}
  for i, source in ipairs(node.time_sources) do
    reads[i] = run.parts[source].read
  end
  if #reads == 1 then return reads[1] end
  return function(idle_ms)
    local lowest = watermark.ENDED
    for i = 1, #reads do
      local mark = reads[i](idle_ms)
      if mark < lowest then lowest = mark end
    end
    return lowest
  end
end

---The first time after `mark` at which something downstream can close.
---@param demand neap.streams.Demand
---@param mark integer?
---@return integer
function watermark.next_boundary(demand, mark)
  local boundary, grids = watermark.IDLE, demand.grids
  for i = 1, #grids do
    local step_ms = grids[i].step_ms
    local following = mark and mark - (mark - grids[i].offset_ms) % step_ms + step_ms or watermark.NONE + 1
    if following < boundary then boundary = following end
  end
  return boundary
end

return watermark
