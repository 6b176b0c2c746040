-- Input for scripts/orders, a minute of event time at a time, and by brute force what the job should make of it.
local json = require("neap").json

local Shop = {}
Shop.__index = Shop

local OPENS_S = 1709283600
local CUSTOMERS = 24
local ORDERS_PER_MINUTE = 30
local PAY_WITHIN_S = 600
-- Each partition has shown most of this disorder by the time that the first order is due.
local MOST_DELAY_S = 20
-- Rows are sent this long before they hold, as one that reaches a container after its order cannot count for it.
local NOTICE_S = 600

local random = math.random

local function rfc3339(seconds)
  return os.date("!%Y-%m-%dT%H:%M:%SZ", seconds)
end

local function any_customer()
  return "c" .. random(CUSTOMERS)
end

local function plan(shop, stream, sent_s, event, value)
  event.line, event.sent_s = event.customer .. "\t" .. json.encode(value), sent_s
  table.insert(shop.planned[stream], event)
end

local function plan_discount(shop, customer, time_s)
  local row = { customer = customer, time_s = time_s, percent = random(0, 8) * 5 }
  plan(shop, "customers", time_s - NOTICE_S, row, { since = rfc3339(time_s), discount_percent = row.percent })
end

-- Half of the payments come within seconds, or just around the deadline, where the order of reading could matter.
local function plan_order(shop, time_s)
  local order = { customer = any_customer(), time_s = time_s, id = "o-" .. time_s, cents = random(100, 20000) }
  plan(shop, "orders", time_s + random(0, MOST_DELAY_S), order,
    { id = order.id, cents = order.cents, placed_at = rfc3339(time_s) })
  if random(8) == 1 then return end
  local waits = { random(0, 5), PAY_WITHIN_S + random(-3, 3), random(0, PAY_WITHIN_S), random(0, 2 * PAY_WITHIN_S) }
  local payment = { customer = order.customer, time_s = time_s + waits[random(#waits)], id = order.id }
  plan(shop, "payments", payment.time_s + random(0, MOST_DELAY_S), payment,
    { order = order.id, created = payment.time_s })
end

function Shop.new(seed)
  math.randomseed(seed)
  local shop = setmetatable({ now_s = OPENS_S }, Shop)
  shop.planned = { customers = {}, orders = {}, payments = {} }
  shop.sent = { customers = {}, orders = {}, payments = {} }
  for number = 1, CUSTOMERS do plan_discount(shop, "c" .. number, OPENS_S) end
  return shop
end

-- Calls `send(stream, lines)` with what is due in the next minute, as lines for `Broker:produce`.
function Shop:run_a_minute(send)
  for i = 1, ORDERS_PER_MINUTE do plan_order(self, self.now_s + (i - 1) * 60 // ORDERS_PER_MINUTE) end
  for i = 0, 2 do plan_discount(self, any_customer(), self.now_s + NOTICE_S + 20 * i) end
  self.now_s = self.now_s + 60

  for _, stream in ipairs { "customers", "payments", "orders" } do
    local planned, lines = self.planned[stream], {}
    table.sort(planned, function(a, b) return a.sent_s < b.sent_s or a.sent_s == b.sent_s and a.time_s < b.time_s end)
    while planned[1] and planned[1].sent_s < self.now_s do
      lines[#lines + 1] = planned[1].line
      table.insert(self.sent[stream], table.remove(planned, 1))
    end
    if lines[1] then send(stream, lines) end
  end
end

local function cents_of(shop, order, time_s)
  local percent
  for _, row in ipairs(shop.sent.customers) do
    if row.customer == order.customer and row.time_s <= time_s then percent = row.percent end
  end
  return order.cents * (100 - percent) // 100
end

-- An output record as a line of text.
function Shop.describe(key, value)
  if value.orders then return ("%s: %d orders for %d"):format(key, value.orders, value.cents) end
  return ("%s of %s: %d unpaid at %d"):format(key, value.customer, value.cents, value.due_ms)
end

-- Every running total and unpaid order, as such lines. Also how many orders the newest row would misprice.
function Shop:expected()
  local paid_s, totals, lines, repriced = {}, {}, {}, 0
  for _, payment in ipairs(self.sent.payments) do paid_s[payment.id] = payment.time_s end
  for _, order in ipairs(self.sent.orders) do
    local cents, due_s = cents_of(self, order, order.time_s), order.time_s + PAY_WITHIN_S
    local total = totals[order.customer] or { orders = 0, cents = 0 }
    totals[order.customer] = { orders = total.orders + 1, cents = total.cents + cents }
    lines[#lines + 1] = Shop.describe(order.customer, totals[order.customer])
    if (paid_s[order.id] or math.huge) >= due_s then
      lines[#lines + 1] = Shop.describe(order.id, { customer = order.customer, cents = cents, due_ms = due_s * 1000 })
    end
    if cents ~= cents_of(self, order, math.huge) then repriced = repriced + 1 end
  end
  return lines, repriced
end

return Shop
