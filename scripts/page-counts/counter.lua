-- Each task counts what its own partition holds, so on Kafka the views should be keyed by page.
local Counter = {}

---@param context neap.Context
function Counter:init(context)
  self.totals = context.task:store "totals"
end

---@param envelope neap.Envelope
---@param collector neap.Collector
function Counter:process(envelope, collector)
  local view = envelope.value
  if view == nil then return end -- A tombstone.

  local views = (self.totals:get(view.page) or 0) + 1
  self.totals:put(view.page, views)
  collector:send("counts", view.page, { page = view.page, total = views })
end

return Counter
