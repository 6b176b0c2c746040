-- Run it with `neap test`. The job runs for real, over streams in memory and a clock that the spec moves.
local assert = require "luassert"
local testing = require "neap.testing"

local JOB = debug.getinfo(1, "S").source:match "^@(.-)[^/]*$" .. "../job.lua"

describe("JOB_NAME", function()
  local job

  before_each(function() job = testing.start(JOB) end)
  after_each(function() job:stop() end)

  it("sends a customer's running total", function()
    job:send("orders", nil, { customer = "ann", item = "coffee", quantity = 2 })
    job:send("orders", nil, { customer = "ann", item = "cake", quantity = 1 })

    local totals = job:output "totals"
    assert.are.equal(2, #totals)
    assert.are.equal("ann", totals[2].key)
    assert.are.same({ total = 11, currency = "EUR" }, totals[2].value)
  end)

  it("counts an order once across a crash", function()
    job:send("orders", nil, { customer = "bob", item = "tea", quantity = 1 })
    job:crash()
    job:restart()

    assert.are.equal(2, job:store("spent"):get "bob")
  end)
end)
