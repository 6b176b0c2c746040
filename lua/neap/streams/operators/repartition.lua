-- partition_by: each task is both a sender and a receiver.
local Receiver = require "neap.streams.operators.receiver"
local Sender = require "neap.streams.operators.sender"

local repartition = {}

---@param node neap.streams.Node
---@param run neap.streams.Run
---@return neap.streams.Part
function repartition.open(node, run)
  local sender, receiver = Sender.open(node, run), Receiver.open(node, run)
  -- A task with no partition of anything upstream has nothing to tell, and nobody waits for it.
  if run.context.task.model.changelog_partition < #receiver.horizons then
    run:follow(function() sender:advance() end)
  end
  function receiver.connect(push) return sender:entry(), receiver:entry(push) end
  return receiver
end

return repartition
