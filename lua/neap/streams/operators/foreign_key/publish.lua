-- Sends the right table of a foreign-key join to where the left rows subscribe, however it was partitioned itself.
local backfill = require "neap.streams.operators.backfill"
local letters = require "neap.streams.letters"
local State = require "neap.streams.state"
local subscribe = require "neap.streams.operators.foreign_key.subscribe"

local publish = {}

---@param node neap.streams.Node
---@param run neap.streams.Run
---@return neap.streams.Part
function publish.open(node, run)
  local prefix = State.prefix(node.id, letters.PUBLISHED)
  return backfill.part(node, run, 2, letters.PUBLISHED, function(push)
    return function(value, key, time, headers)
      local text = subscribe.text_of(key)
      if not text then return end
      run.state:set(prefix .. State.pack_key(key), value ~= nil or nil)
      return push({ row = value }, text, time, headers)
    end
  end)
end

return publish
