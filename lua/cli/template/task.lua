-- Keeps a running total for each customer. There is one task for each input partition.
local Task = {}

---@param context neap.Context
function Task:init(context)
  self.spent = context.task:store "spent"
  self.prices = context.application_container
end

---@param envelope neap.Envelope
---@param collector neap.Collector
function Task:process(envelope, collector)
  local order = envelope.value
  if order == nil then return end -- A tombstone.

  local total = (self.spent:get(order.customer) or 0) + self.prices:of(order.item) * order.quantity
  self.spent:put(order.customer, total)
  collector:send("totals", order.customer, { total = total, currency = self.prices.currency })
end

return Task
