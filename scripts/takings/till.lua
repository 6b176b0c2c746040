-- Each task adds up what its own partition holds, so on Kafka the sales should be keyed by shop.
local neap = require "neap"

local Till = {}

---@param context neap.Context
function Till:init(context)
  self.days = context.task:store "days"
  self.zone = context.job.config:get "app.zone"
end

---@param envelope neap.Envelope
---@param collector neap.Collector
function Till:process(envelope, collector)
  local sale = envelope.value
  if sale == nil then return end -- A tombstone.

  local day = neap.time.floor(sale.sold_at, "day", self.zone)
  local key = sale.shop .. "@" .. day
  local takings = self.days:get(key) or { shop = sale.shop, day = day, total = "0", sales = 0, refunds = 0 }

  -- An Avro decimal is a neap.decimal, so no cent is lost to rounding.
  local total, amount = neap.decimal(takings.total), sale.price * sale.quantity
  if sale.kind == "REFUND" then
    takings.total, takings.refunds = tostring(total - amount), takings.refunds + 1
  else
    takings.total, takings.sales = tostring(total + amount), takings.sales + 1
  end
  self.days:put(key, takings)
  collector:send("takings", sale.shop, takings)
end

return Till
