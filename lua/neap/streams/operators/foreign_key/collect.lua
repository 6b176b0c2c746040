-- Where the results of a foreign-key join come back to the left row's task, and make its table.
local letters = require "neap.streams.letters"
local Rows = require "neap.streams.operators.rows"
local State = require "neap.streams.state"

local collect = {}

---@param node neap.streams.Node
---@param run neap.streams.Run
---@return neap.streams.Part
function collect.open(node, run)
  local rows, state, prefix = Rows.open(node, run), run.state, State.prefix(node.id, letters.SENT)

  ---@param result neap.streams.Result
  return rows:guarded_part(function(result, _, time, headers)
    local name = State.pack_key(result.key)
    local link = state:get(prefix .. name) --[[@as neap.streams.Link?]]
    if not link or result.version < link.taken then return end
    if result.version > link.taken or link.deleted == result.version then
      link.taken = result.version
      state:set(prefix .. name, link.deleted ~= result.version and link or nil)
    end
    local existed = rows:get(name) ~= nil
    if result.row ~= nil or existed then return rows:change(name, existed, result.row, result.key, time, headers) end
  end)
end

return collect
