-- forward.lua, with one tiny store entry for each task.
local OneEntry = {}

function OneEntry:init(context)
  self.counts = context.task:store "counts"
end

function OneEntry:process(envelope, collector)
  self.counts:put("messages", (self.counts:get "messages" or 0) + 1)
  collector:forward("results", envelope)
end

return OneEntry
