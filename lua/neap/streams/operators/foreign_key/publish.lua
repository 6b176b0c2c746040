-- Sends the right table of a foreign-key join to where the left rows subscribe, however it was partitioned itself.
local backfill = require "neap.streams.operators.backfill"
local subscribe = require "neap.streams.operators.foreign_key.subscribe"

local publish = {}

---@param node neap.streams.Node
---@param run neap.streams.Run
---@return neap.streams.Part
function publish.open(node, run)
  local push ---@type neap.streams.Push
  local function change(value, key, time, headers)
    local text = subscribe.text_of(key)
    if text then return push({ row = value }, text, time, headers) end
  end

  backfill.open(node, run, { side = 1, letter = "c", change = change })
  return {
    connect = function(next_operator)
      push = next_operator
      return change
    end,
  }
end

return publish
