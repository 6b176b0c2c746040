local testing = require "neap.testing"

describe("fraud-scores", function()
  local job, asked, is_down

  local function scorer(request)
    if is_down then return nil, "connection refused" end
    asked = asked + 1
    return { json = { risk = request.json.cents > 50000 and 0.9 or 0.1 }, delay_ms = 50 }
  end

  before_each(function()
    asked, is_down = 0, false
    job = testing.start("job.lua", { http = scorer })
  end)
  after_each(function() job:stop() end)

  local function verdicts()
    local values = {}
    for i, record in ipairs(job:output "decisions") do
      values[i] = record.value.payment .. " " .. record.value.verdict
    end
    return values
  end

  it("scores many cards in the time of one request, and keeps their order", function()
    local expected = {}
    for i = 1, 64 do
      job:send("payments", "card-" .. i, { id = "p-" .. i, cents = 100 })
      expected[i] = ("p-%d approved"):format(i)
    end
    job:advance(50)

    assert.are.same(expected, verdicts())
  end)

  it("blocks a card after three risky payments, and asks about it no more", function()
    for i = 1, 4 do job:send("payments", "card-1", { id = "p-" .. i, cents = 99900 }) end
    job:finish()

    assert.are.same({ "p-1 declined", "p-2 declined", "p-3 declined", "p-4 blocked" }, verdicts())
    assert.are.equal(3, asked)
  end)

  it("loses no payment while the service is down", function()
    is_down = true
    job:send("payments", "card-1", { id = "p-1", cents = 100 })
    job:advance(60 * 1000)
    assert.are.same({}, verdicts())

    is_down = false
    job:advance(15 * 1000)
    assert.are.same({ "p-1 approved" }, verdicts())
  end)
end)
