-- Orders and payments are two topics, so either of a pair may be read first. Each is only noted when it comes, and the
-- order's timer compares them, once both topics have passed its deadline.
local neap = require "neap"

local PAY_WITHIN_MS = 10 * 60 * 1000

local Billing = {}

---@param context neap.Context
function Billing:init(context)
  self.customers = context.task:table "customers"
  self.totals = context.task:store "totals"
  self.due = context.task:store "due"
  self.paid = context.task:store "paid"
  self.scheduler = context.task.scheduler
end

---@param customer string
---@param order { id: string, cents: integer }
---@param placed_ms integer
---@param collector neap.Collector
function Billing:take_order(customer, order, placed_ms, collector)
  local row = self.customers:get(customer) -- As it was when the order was placed.
  local cents = order.cents * (100 - (neap.get(row, "discount_percent") or 0)) // 100

  local total = self.totals:get(customer) or { orders = 0, cents = 0 }
  total.orders, total.cents = total.orders + 1, total.cents + cents
  self.totals:put(customer, total)
  collector:send("revenue", customer, total)

  local due_ms = placed_ms + PAY_WITHIN_MS
  self.due:put(order.id, { customer = customer, cents = cents, due_ms = due_ms })
  self.scheduler:schedule(order.id, due_ms, { time = "event" })
end

---@param payment { order: string }
---@param paid_ms integer
function Billing:take_payment(payment, paid_ms)
  self.paid:put(payment.order, math.min(paid_ms, self.paid:get(payment.order) or paid_ms))
end

---@param envelope neap.Envelope
---@param collector neap.Collector
function Billing:process(envelope, collector)
  if envelope.value == nil then return end -- A tombstone.

  if envelope.stream == "orders" then
    self:take_order(envelope.key, envelope.value, envelope.time, collector)
  else
    self:take_payment(envelope.value, envelope.time)
  end
end

---@param id string
---@param collector neap.Collector
function Billing:on_timer(id, collector)
  local bill, paid_ms = self.due:get(id), self.paid:get(id)
  if not paid_ms or paid_ms >= bill.due_ms then collector:send("unpaid", id, bill) end
  self.due:delete(id)
  self.paid:delete(id)
end

return Billing
