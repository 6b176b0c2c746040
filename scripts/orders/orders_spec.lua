local testing = require "neap.testing"

local MINUTE = 60 * 1000
local WEEK = 7 * 24 * 60 * MINUTE
local NINE_O_CLOCK = 1709283600 * 1000

local function rfc3339(minute)
  return os.date("!%Y-%m-%dT%H:%M:%SZ", NINE_O_CLOCK // 1000 + minute * 60)
end

local function discount(minute, percent)
  return { key = "ann", value = { since = rfc3339(minute), discount_percent = percent } }
end

local function order(minute, id)
  return { key = "ann", value = { id = id, cents = 1000, placed_at = rfc3339(minute) } }
end

local function payment(minute, id)
  return { key = "ann", value = { order = id, created = NINE_O_CLOCK // 1000 + minute * 60 } }
end

describe("orders", function()
  local job

  before_each(function() job = testing.start("job.lua", { now_ms = NINE_O_CLOCK }) end)
  after_each(function() job:close() end)

  local function unpaid()
    local ids = {}
    for i, record in ipairs(job:output "unpaid") do ids[i] = record.key end
    return ids
  end

  local function total()
    return table.remove(job:output "revenue").value
  end

  it("charges each order at the discount that held when it was placed", function()
    job:send_all("customers", { discount(0, 10), discount(5, 50) })
    job:send_all("orders", { order(4, "o-1"), order(5, "o-2") })

    assert.are.same({ orders = 2, cents = 900 + 500 }, total())
  end)

  it("reports an order once both orders and payments have passed its deadline", function()
    job:send_all("orders", { order(0, "o-1"), order(10, "o-2") })
    assert.are.same({}, unpaid())

    job:send_all("payments", { payment(10, "o-2") })
    assert.are.same({ customer = "ann", cents = 1000, due_ms = NINE_O_CLOCK + 10 * MINUTE },
      job:output("unpaid")[1].value)
  end)

  it("matches a payment that is read before its order", function()
    job:send_all("payments", { payment(9, "o-1"), payment(11, "o-2") })
    job:send_all("orders", { order(0, "o-1"), order(1, "o-2") })
    job:finish()

    assert.are.same({ "o-2" }, unpaid())
  end)

  it("does not forget a payment when the next message is days later", function()
    job:close()
    job = testing.start("job.lua", { now_ms = NINE_O_CLOCK + WEEK })
    job:send_all("orders", { order(0, "o-1"), order(5000, "o-2") })
    job:send_all("payments", { payment(1, "o-1"), payment(5001, "o-2") })
    job:finish()

    assert.are.same({}, unpaid())
  end)

  it("goes by the first of two payments", function()
    job:send_all("payments", { payment(2, "o-1"), payment(12, "o-1") })
    job:send_all("orders", { order(0, "o-1") })
    job:finish()

    assert.are.same({}, unpaid())
  end)

  it("finds the same unpaid orders and revenue live, and replayed a week later", function()
    local history = {
      { 0, "customers", discount, 0 }, { 1, "orders", order, "o-1" }, { 2, "orders", order, "o-2" },
      { 3, "payments", payment, "o-1" }, { 15, "payments", payment, "o-2" }, { 20, "customers", discount, 25 },
      { 21, "orders", order, "o-3" }, { 22, "orders", order, "o-4" }, { 31, "payments", payment, "o-4" },
      { 40, "orders", order, "o-5" },
    }
    local records = { customers = {}, orders = {}, payments = {} }
    for _, event in ipairs(history) do
      local minute, stream, make, detail = table.unpack(event)
      job:advance(NINE_O_CLOCK + minute * MINUTE - job:now_ms())
      job:send_all(stream, { make(minute, detail) })
      table.insert(records[stream], make(minute, detail))
    end
    job:finish()
    local expected = { { "o-2", "o-3", "o-5" }, { orders = 5, cents = 2 * 1000 + 3 * 750 } }
    assert.are.same(expected, { unpaid(), total() })

    job:close()
    job = testing.start("job.lua", { now_ms = NINE_O_CLOCK + WEEK, records = records, run_until = "end" })
    assert.are.same(expected, { unpaid(), total() })
  end)
end)
