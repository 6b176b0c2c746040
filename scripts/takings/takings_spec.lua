local neap = require "neap"
local testing = require "neap.testing"

local FOLDER = debug.getinfo(1, "S").source:match "^@(.-)[^/]*$"
local NEW_YEAR = neap.time.parse "2026-01-01T00:00:00+01:00"
local HOUR = 60 * 60 * 1000

describe("takings", function()
  local job

  before_each(function() job = testing.start(FOLDER .. "job.lua", { now_ms = NEW_YEAR + 48 * HOUR }) end)
  after_each(function() job:close() end)

  local function sell(hour, sale)
    sale.shop, sale.sold_at = "north", NEW_YEAR + hour * HOUR
    job:send("sales", sale.shop, sale)
  end

  local function latest()
    local records = job:output "takings"
    return records[#records].value
  end

  it("adds prices exactly, and takes refunds off", function()
    sell(9, { price = 0.11, quantity = 3 })
    sell(10, { price = 0.22, kind = "REFUND" })

    assert.are.same({ shop = "north", day = NEW_YEAR, total = "0.11", sales = 1, refunds = 1 }, latest())
  end)

  it("starts a new day at the shops' midnight", function()
    sell(23, { price = 1.25 })
    sell(24, { price = 2.75 })

    assert.are.same({ shop = "north", day = NEW_YEAR + 24 * HOUR, total = "2.75", sales = 1, refunds = 0 }, latest())
  end)

  it("is not given a sale that its schema does not allow", function()
    assert.error_matches(function() sell(9, { price = 1.25, kind = "GIFT" }) end, "kind")
    assert.error_matches(function() sell(9, { price = 1.255 }) end, "price")
  end)

  it("passes over a tombstone", function()
    job:send("sales", "north", nil)

    assert.are.same({}, job:output "takings")
  end)
end)
