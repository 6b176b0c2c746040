local testing = require "neap.testing"

local MINUTE = 60 * 1000

describe("sessions", function()
  local job

  before_each(function()
    job = testing.start "job.lua"
    job:send("profiles", "ann", { plan = "team" })
  end)
  after_each(function() job:stop() end)

  local function view(user, page, minute)
    job:send("views", page, { user = user, page = page, time = minute * MINUTE })
  end

  local function visits()
    local values = {}
    for i, record in ipairs(job:output "visits") do values[i] = record.value end
    return values
  end

  it("sends a visit, with the user's plan, once the gap and the grace have passed", function()
    view("ann", "pricing", 10)
    view("ann", "home", 8)
    view("bob", "docs", 44)
    assert.are.same({}, visits())

    view("bob", "docs", 45)
    assert.are.same({ {
      user = "ann", plan = "team", started_ms = 8 * MINUTE, lasted_ms = 2 * MINUTE, views = 2, landing_page = "home",
    } }, visits())
  end)

  it("makes one visit of two when a view falls between them", function()
    view("bob", "home", 1)
    view("bob", "docs", 33)
    view("bob", "blog", 20)
    job:finish()

    assert.are.same({
      { user = "bob", plan = "none", started_ms = MINUTE, lasted_ms = 32 * MINUTE, views = 3, landing_page = "home" },
    }, visits())
  end)

  it("sends the last visits when the site goes quiet", function()
    view("ann", "home", 1)
    job:advance(30 * MINUTE)

    assert.are.equal(1, #visits())
  end)

  it("sets aside a view that comes too late", function()
    view("ann", "home", 100)
    view("bob", "docs", 1)

    assert.are.same({ user = "bob", page = "docs", time = MINUTE }, job:output("late_views")[1].value)
  end)
end)
