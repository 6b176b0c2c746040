local testing = require "neap.testing"

local MINUTE = 60 * 1000

describe("ad-clicks", function()
  local job

  before_each(function() job = testing.start("job.lua", { partitions = 2 }) end)
  after_each(function() job:stop() end)

  local function show(id, time) job:send("impressions", id, { ad = "kettles", page = "home", time = time }) end
  local function click(id, time) job:send("clicks", id, { time = time }) end

  it("attributes a click to its impression", function()
    show("i-1", 1000)
    show("i-2", 2000)
    click("i-1", 5000)

    local attributed = job:output "attributed"
    assert.are.equal(1, #attributed)
    assert.are.same({ impression = "i-1", ad = "kettles", page = "home", after_ms = 4000 }, attributed[1].value)
  end)

  it("does so when the click is read first, and the job restarts in between", function()
    click("i-1", 5000)
    job:restart()
    show("i-1", 1000)

    assert.are.equal(4000, job:output("attributed")[1].value.after_ms)
  end)

  it("ignores a click that is ten minutes after its impression, or before it", function()
    show("i-1", MINUTE)
    click("i-1", 11 * MINUTE)
    show("i-2", 12 * MINUTE)
    click("i-2", 11 * MINUTE)

    assert.are.same({}, job:output "attributed")
  end)
end)
