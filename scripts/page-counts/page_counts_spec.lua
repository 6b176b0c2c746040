local testing = require "neap.testing"

local FOLDER = debug.getinfo(1, "S").source:match "^@(.-)[^/]*$"

describe("page-counts", function()
  local job

  before_each(function() job = testing.start(FOLDER .. "job.lua") end)
  after_each(function() job:stop() end)

  local function view(page)
    job:send("views", page, { user = "ann", page = page })
  end

  it("sends a page's new total after each view", function()
    view "home"
    view "docs"
    view "home"

    local totals = {}
    for i, record in ipairs(job:output "counts") do totals[i] = record.key .. "=" .. record.value.total end
    assert.are.same({ "home=1", "docs=1", "home=2" }, totals)
  end)

  it("passes over a tombstone", function()
    job:send("views", "home", nil)

    assert.are.same({}, job:output "counts")
  end)

  it("counts each view once across a crash", function()
    view "home"
    job:advance(5000) -- A checkpoint covers the first view, and not the second.
    view "home"
    job:crash()
    job:restart()

    assert.are.equal(2, job:store("totals"):get "home")
  end)

  it("keeps its totals when its code is reloaded", function()
    view "home"
    assert.is_true(job:reload {})
    view "home"

    assert.are.equal(2, job:store("totals"):get "home")
  end)
end)
