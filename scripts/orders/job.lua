-- Adds up what each customer owes, at the discount that they had when they ordered, and reports the orders that are not
-- paid within ten minutes. It goes by the times in the data, so a replay gives what the live run gave. Try it:
--
--   neap run scripts/orders --input-format records --input customers=scripts/orders/customers.jsonl \
--     --input orders=scripts/orders/orders.jsonl --input payments=scripts/orders/payments.jsonl
local neap = require "neap"

local DAY_MS = 24 * 60 * 60 * 1000

return neap.application {
  name = "orders",
  task = "billing",
  -- All three topics are keyed by customer, and have equally many partitions.
  inputs = { orders = { time = "placed_at" }, payments = { time = "created", time_unit = "s" } },
  tables = { customers = { topic = "customers", time = "since" } },
  outputs = { revenue = {}, unpaid = { topic = "unpaid-orders" } },
  stores = { totals = {}, due = {}, paid = { ttl_ms = DAY_MS, ttl_time = "event" } },
}
