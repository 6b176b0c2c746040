-- to_table: each key's last message.
local Rows = require "neap.streams.operators.rows"
local State = require "neap.streams.state"

local to_table = {}

---@param node neap.streams.Node
---@param run neap.streams.Run
---@return neap.streams.Part
function to_table.open(node, run)
  local rows = Rows.open(node, run)
  return rows:part(function(value, key, time, headers)
    node:refuse(key == nil and "a row needs a key; give the message one with partition_by, or filter it out")
    local name = State.pack_key(key)
    return rows:change(name, rows:get(name) ~= nil, value, key, time, headers)
  end)
end

return to_table
